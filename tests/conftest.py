import functools
import os
import shutil

import pytest
from hypothesis import settings

import graphweld
from graphweld.cli.main import main
from tests.support import LIBRARY, PREFIXES, ROOT, SHOP, STOCK

# Busy-waiting threads slow tests that run in parallel tenfold.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHWELD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def encoder_directory():
    """The directory of the default text encoder."""
    from graphweld.ml import text_encoder

    try:
        return text_encoder.fetch_default_encoder(print)
    except text_encoder.EncoderUnavailableError:
        pytest.skip("the encoder cannot be downloaded")


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a temporary file and returns its path. Turtle gets the standard prefixes."""

    def write_content(name, content):
        if isinstance(content, str):
            content = ((PREFIXES if name.endswith((".ttl", ".trig")) else "") + content).encode()
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write_content


@pytest.fixture(params=["memory", "disk"])
def engine(request, tmp_path):
    with graphweld.Engine(tmp_path / "store" if request.param == "disk" else None) as engine:
        yield engine


@pytest.fixture
def run_cli(capfd):
    """A function that runs the command, checks its exit status, and returns its stdout and stderr."""

    def run_command(*arguments, status=0):
        actual_status = main([str(argument) for argument in arguments])
        stdout, stderr = capfd.readouterr()
        assert actual_status == status, stderr
        return stdout, stderr

    return run_command


@pytest.fixture(scope="session")
def example_links():
    return graphweld.align(LIBRARY, SHOP)


@pytest.fixture(scope="session")
def data_directory():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def unpack_dataset(data_directory, tmp_path_factory):
    """A function that unpacks one of the archives in `other/`, once, and returns its directory."""

    @functools.cache
    def unpack_archive(name):
        directory = tmp_path_factory.mktemp(name)
        shutil.unpack_archive(next((data_directory / "other" / name).glob("*.tar.xz")), directory, filter="data")
        return directory

    return unpack_archive


@pytest.fixture(scope="session")
def postgres_url():
    """The URL of a server whose database `postgres` the tests may modify. `.ci/run` starts one."""
    if not (url := os.environ.get("GRAPHWELD_TEST_POSTGRES")):
        pytest.skip("GRAPHWELD_TEST_POSTGRES names no server")
    return url


@pytest.fixture(scope="session")
def integrated_store(tmp_path_factory):
    """A store with the three example sources integrated. Tests must not modify it."""
    store = tmp_path_factory.mktemp("integrated") / "books"
    graphweld.integrate(LIBRARY, SHOP, STOCK, store=store, encoder="none")
    return store


@pytest.fixture
def store_copy(integrated_store, tmp_path):
    return shutil.copytree(integrated_store, tmp_path / "books")
