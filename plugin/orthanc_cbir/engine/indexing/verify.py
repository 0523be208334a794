"""Reads a generation through. Ends with a status other than 0 if it is damaged."""

import sys
from pathlib import Path

from cbir_core.index import Store
from orthanc_cbir.engine.indexing.generation import TABLES

if __name__ == "__main__":
    Store(Path(sys.argv[1]), TABLES).verify()
