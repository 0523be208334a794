"""What is stored for each image, and its form in bytes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features, Mask
from cbir_core.index.store import Transaction

TABLE = "images"
_HEAD = struct.Struct("<IQ16shB")


@dataclass(frozen=True, kw_only=True)
class ImageRecord:
    """Where an indexed picture came from."""

    instance: str
    frame: int
    study: int
    digest: bytes
    age: int | None


def put(
    transaction: Transaction, key: int, record: ImageRecord, features: NDArray[np.uint8]
) -> None:
    name = record.instance.encode()
    age = -1 if record.age is None else record.age
    head = _HEAD.pack(record.frame, record.study, record.digest, age, len(name))
    transaction.append(TABLE, key.to_bytes(4), head + name + features.tobytes())


def get(transaction: Transaction, key: int) -> ImageRecord | None:
    value = transaction.get(TABLE, key.to_bytes(4))
    if value is None:
        return None
    frame, study, digest, age, length = _HEAD.unpack_from(value)
    instance = value[_HEAD.size : _HEAD.size + length].decode()
    age = None if age < 0 else age
    return ImageRecord(instance=instance, frame=frame, study=study, digest=digest, age=age)


def features_of(transaction: Transaction, keys: Sequence[int], size: int) -> tuple[Features, Mask]:
    """The features of the `keys` that are still held, and which those are."""
    values = [transaction.get(TABLE, key.to_bytes(4)) for key in keys]
    held = np.array([value is not None for value in values], dtype=np.bool_)
    joined = b"".join([value[-size:] for value in values if value is not None])
    return np.frombuffer(joined, np.uint8).reshape(-1, size), held
