import pytest

from tests.engine.memory_orthanc import MemoryOrthanc
from tests.engine.site import Site
from tests.engine.stepped import SteppedEngine


@pytest.fixture
def orthanc():
    return MemoryOrthanc()


@pytest.fixture
def engine(orthanc, tmp_path):
    engine = SteppedEngine(orthanc, tmp_path)
    yield engine
    engine.close()


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.engine.close()
