import shutil

import pytest

from graphweld import Engine
from tests.store.fault_injection import COMMANDS, record_reference_run
from tests.store.support import OLD_OUTPUT, OUTPUT_NAMES
from tests.support import LIBRARY, LIBRARY_NS, ROOT, SHOP, SHOP_NS, STOCK


@pytest.fixture(scope="session")
def initial_workspace(tmp_path_factory):
    """A directory, not to be modified, with old output files and a store with four sources, a run and a decision."""
    directory = tmp_path_factory.mktemp("initial")
    with Engine(directory / "store") as engine:
        engine.load(ROOT / "examples" / "families.ttl")
        engine.load(STOCK)
        engine.align(LIBRARY, SHOP)
        engine.reject(LIBRARY_NS + "p1", SHOP_NS + "101")
    for name in OUTPUT_NAMES:
        (directory / name).write_text(OLD_OUTPUT)
    return directory


@pytest.fixture
def workspace(initial_workspace, tmp_path):
    """A copy of `initial_workspace` that the test may modify."""
    return shutil.copytree(initial_workspace, tmp_path / "workspace")


@pytest.fixture(scope="module", params=COMMANDS)
def reference_run(request, initial_workspace, tmp_path_factory):
    """A run of each task's command on a copy of `initial_workspace`, without a fault."""
    return record_reference_run(COMMANDS[request.param], initial_workspace, tmp_path_factory)
