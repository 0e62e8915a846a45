import pytest

from graphweld import Engine
from tests.consolidation.support import LinkedStore


@pytest.fixture
def store(tmp_path):
    return LinkedStore(Engine(progress=False), tmp_path)


@pytest.fixture
def disk_store(tmp_path):
    with Engine(tmp_path / "store", progress=False) as engine:
        yield LinkedStore(engine, tmp_path)
