"""Where features and codes are kept: LMDB is the record, and memory holds the columns to scan."""

from cbir_core.index.index import (
    TABLES,
    EncodedInstance,
    Index,
    Partition,
    modalities_of,
    partition_of,
)
from cbir_core.index.store import Closed, Damaged, Store, StoreError, Transaction, Unwritable
from cbir_core.index.table import number_of

__all__ = [
    "TABLES",
    "Closed",
    "Damaged",
    "EncodedInstance",
    "Index",
    "Partition",
    "Store",
    "StoreError",
    "Transaction",
    "Unwritable",
    "modalities_of",
    "number_of",
    "partition_of",
]
