"""The data folder: its lock, its format, and the generations of the index in it."""

import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any

from cbir_core.files import write_atomically
from orthanc_cbir.engine.errors import DiskFull, OperationalError

FORMAT = 2
"""Of new generations. One whose recipe names no format is discarded, and built again."""
_MOST_RESERVE_BYTES = 1 << 30


class FolderError(OperationalError):
    """The folder cannot be used, and has been left as it was."""


class DataFolder:
    """Holds the folder's lock, and creates and discards the generations' folders."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = path / "index"
        self._lock_path = path / "engine.lock"
        self._refuse_newer_format()
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = self._lock_path.open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderError(
                f"Another engine is using {path}. Give each Orthanc its own Cbir.DataDirectory."
            ) from None
        except OSError as error:
            raise FolderError(f"Cbir.DataDirectory {path} is unusable: {error.strerror}.") from None
        for leftover in self.index.glob("discarded-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        if 0 < (self._format() or 0) < FORMAT:  # so that an older release refuses the folder
            self._stamp()
        self._last = max((int(path.name[-6:]) for path in self.generations()), default=0)

    @property
    def still_held(self) -> bool:
        """False once the folder has been removed or replaced under us."""
        try:
            return os.path.samestat(os.fstat(self._lock.fileno()), self._lock_path.stat())
        except OSError:
            return False

    def require_room(self, wanted: int = 0) -> None:
        """Raise `DiskFull` before the last of the disk is used, since Orthanc may share it."""
        disk = shutil.disk_usage(self.path)
        if disk.free - wanted < min(disk.total // 50, _MOST_RESERVE_BYTES):
            raise DiskFull(f"The disk that holds {self.path} is full, or nearly so")

    def generations(self) -> list[Path]:
        return sorted(self.index.glob("generation-" + "[0-9]" * 6))

    def create(self, recipe: dict[str, Any]) -> Path:
        self.index.mkdir(0o700, exist_ok=True)
        if self._format() is None:
            self._stamp()
        self._last += 1
        generation = self.index / f"generation-{self._last:06}"
        generation.mkdir(0o700)
        try:
            write_atomically(generation / "recipe.json", json.dumps(recipe, indent=2))
        except OSError:
            self.discard(generation)
            raise
        return generation

    def recipe(self, generation: Path) -> dict[str, Any] | None:
        """How the generation's features were made, or None if that cannot be read."""
        recipe = _read(generation / "recipe.json") or {}
        return recipe if self._format() == FORMAT and "format" in recipe else None

    def discard(self, generation: Path) -> None:
        if generation.exists():
            # Renamed first, so that a crash cannot leave half a generation in use.
            discarded = generation.with_name(generation.name.replace("generation", "discarded"))
            shutil.rmtree(generation.rename(discarded), ignore_errors=True)

    def _stamp(self) -> None:
        write_atomically(self.index / "format.json", json.dumps({"Format": FORMAT}))

    def _format(self) -> int | None:
        found = (_read(self.index / "format.json") or {}).get("Format")
        return found if isinstance(found, int) else None

    def _refuse_newer_format(self) -> None:
        if (found := self._format() or 0) > FORMAT:
            raise FolderError(
                f"The index in {self.index} has format {found}, from a newer release; this one "
                f"reads format {FORMAT}. Upgrade, or move that folder away to build a new index."
            )


def _read(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return content if isinstance(content, dict) else None
