"""A table's rows in the store, about a thousand to a record so that start-up is a few copies."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cbir_core.index.store import Transaction

TABLE = "blocks"
KEYS_PER_BLOCK = 1024


class Blocks:
    """The stored rows of one table. Each hashing of a partition has its own `layout` number."""

    def __init__(self, layout: int, rows: np.dtype[np.void]) -> None:
        self.layout = layout
        self._prefix = layout.to_bytes(4)
        self.row_type = rows

    def read(self, transaction: Transaction, first_key: int = 0) -> Iterator[NDArray[np.void]]:
        start = self._name(first_key // KEYS_PER_BLOCK)
        for _, value in transaction.scan(TABLE, self._prefix, start=start):
            yield np.frombuffer(value, self.row_type)

    def append(self, transaction: Transaction, rows: NDArray[np.void]) -> None:
        blocks = rows["key"] // KEYS_PER_BLOCK
        for block in np.unique(blocks):
            name = self._name(int(block))
            stored = transaction.get(TABLE, name) or b""
            transaction.put(TABLE, name, stored + rows[blocks == block].tobytes())

    def delete(self, transaction: Transaction, keys: NDArray[np.uint32]) -> None:
        for block in np.unique(keys // KEYS_PER_BLOCK):
            name = self._name(int(block))
            rows = np.frombuffer(transaction.get(TABLE, name) or b"", self.row_type)
            kept = rows[~np.isin(rows["key"], keys)]
            if len(kept) == 0:
                transaction.delete(TABLE, name)
            elif len(kept) < len(rows):
                transaction.put(TABLE, name, kept.tobytes())

    def _name(self, block: int) -> bytes:
        return self._prefix + block.to_bytes(4)


def drop_layout(transaction: Transaction, layout: int) -> None:
    for name in [name for name, _ in transaction.scan(TABLE, layout.to_bytes(4))]:
        transaction.delete(TABLE, name)
