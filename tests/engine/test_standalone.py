"""A standalone engine knows at its start whether its last run ended in order."""

import signal

import pytest

from orthanc_cbir.cli.server import standalone
from orthanc_cbir.engine.app import Engine
from orthanc_cbir.engine.indexing.folder import DataFolder, FolderError
from orthanc_cbir.engine.settings import Settings


class Ended(BaseException):
    """Stands for the end of the process."""


def end(*_, **__):
    raise Ended


@pytest.fixture
def run(monkeypatch):
    """Runs the service until it ends as told. Returns whether it began as after a crash."""
    handlers = {}
    monkeypatch.setattr(standalone.signal, "signal", handlers.__setitem__)

    def run(data, ending):
        told = []

        def start_engine(settings, nodes, folder, *, after_crash):
            told.append(after_crash)
            DataFolder(folder)
            if ending == "crash while starting":
                end()
            return Engine(None, end)

        monkeypatch.setattr(standalone, "start_engine", start_engine)
        monkeypatch.setattr(standalone, "serve", lambda *_, **__: handlers.get(ending, end)())
        settings = Settings(DataDirectory=data, EngineSecret="s" * 16)
        with pytest.raises(Ended):
            standalone.run_service(settings, standalone.ListenOptions("127.0.0.1", 0, None, False))
        return told[0]

    return run


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, "crash", "crash while starting"])
def test_only_an_orderly_end_spares_the_check_of_the_index(run, tmp_path, ending):
    data = tmp_path / "data"
    assert run(data, signal.SIGTERM) is False
    assert run(data, ending) is False
    assert run(data, signal.SIGTERM) is isinstance(ending, str)
    assert run(data, signal.SIGTERM) is False


def test_a_crash_of_the_very_first_run_is_noticed(run, tmp_path):
    assert run(tmp_path / "data", "crash") is False
    assert run(tmp_path / "data", "crash") is True


def test_an_unusable_data_folder_is_named(run, tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(FolderError, match="is unusable"):
        run(tmp_path / "data", "crash")
