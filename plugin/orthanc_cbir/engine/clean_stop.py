"""The note that an orderly stop leaves, which spares the next start a walk over the archive."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from cbir_core.files import write_atomically
from orthanc_cbir.engine.settings import Settings

_FORMAT = 1
_WATCHED = "diagnoses/diagnoses.sqlite", "index/catalogue.sqlite", "index/catalogue.sqlite-wal"


@dataclass(frozen=True)
class LeftOver:
    """The work that was only in memory."""

    studies: Sequence[str]
    """Those that the text index has yet to read."""
    deleted_instances: Sequence[str]
    purged_at: float


class CleanStop:
    def __init__(self, data: Path, settings: Settings) -> None:
        self._data, self._path = data, data / "index" / "stopped.json"
        self._rules = [
            *(_FORMAT, version("orthanc-cbir"), settings.lexicon.version, settings.LabelPrefix),
            *(settings.PlaceholderPatientIds, settings.DiagnosisRetentionDays),
        ]

    def record(self, left: LeftOver) -> None:
        write_atomically(self._path, json.dumps({"State": self._state(), "Left": asdict(left)}))

    def take(self) -> LeftOver | None:
        """Read and remove the note, before any store is opened.

        None after a crash, or if the stores or the rules for their text have changed since.
        """
        try:
            note = json.loads(self._path.read_bytes())
            return LeftOver(**note["Left"]) if note["State"] == self._state() else None
        except (OSError, ValueError, LookupError, TypeError):
            return None
        finally:
            self._path.unlink(missing_ok=True)

    def _state(self) -> str:
        paths = (self._data / name for name in _WATCHED)
        stats = [path.stat() for path in paths if path.exists()]
        return repr([self._rules, [(s.st_size, s.st_mtime_ns) for s in stats if s.st_size]])
