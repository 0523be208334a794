"""Reads a generation through. Ends with a status other than 0 if it is damaged."""

import sys
from pathlib import Path

from cbir_core.index import Store, library
from orthanc_cbir.engine.indexing.generation import TABLES
from orthanc_cbir.engine.indexing.library.folder import LibraryFolder

if __name__ == "__main__":
    Store(folder := Path(sys.argv[1]), TABLES).verify()
    if (findings := LibraryFolder(folder).path).exists():
        Store(findings, library.TABLES).verify()
