"""The library's files, inside a generation's folder. All in them can be made again."""

import logging
import shutil
from pathlib import Path

from cbir_core.index import Damaged, Store
from cbir_core.index.library import TABLES, Library

logger = logging.getLogger(__name__)


class LibraryFolder:
    def __init__(self, generation: Path) -> None:
        self.path = generation / "findings"

    def open(self) -> Library:
        """The stored library, or an empty one if that is missing or damaged."""
        try:
            return self._open()
        except Damaged:
            self.discard()
            return self._open()

    def has_lost(self, library: Library) -> bool:
        """Whether the library alone is damaged or missing, in a generation that is still there."""
        is_lost = library.store.damaged or not (self.path / "data.mdb").exists()
        return is_lost and self.path.parent.exists()

    def discard(self) -> None:
        logger.error("The library of findings is damaged or missing, and is being built again")
        shutil.rmtree(self.path, ignore_errors=True)

    def _open(self) -> Library:
        store = Store(self.path, TABLES)
        try:
            return Library(store)
        except BaseException:
            store.close()
            raise
