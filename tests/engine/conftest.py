import pytest

from tests.engine.memory_orthanc import MemoryOrthanc
from tests.engine.stepped import SteppedEngine


@pytest.fixture
def orthanc():
    return MemoryOrthanc()


@pytest.fixture
def engine(orthanc, tmp_path):
    engine = SteppedEngine(orthanc, tmp_path)
    yield engine
    engine.close()
