"""What is stored for each image, and its form in bytes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features, Mask
from cbir_core.features.spots import BYTES, GREY_BYTES
from cbir_core.index.store import Transaction
from cbir_core.index.table import PLANES, WEIGHTINGS
from cbir_core.pixels.facts import FrameFacts
from cbir_core.pixels.framing import Framing

TABLE, _GREYS, _SPOTS = "images", "greys", "spots"
"""Greys and spots lie apart: most searches do not read them, and the spots fill a page."""
TABLES = TABLE, _GREYS, _SPOTS
_NO_GREYS = bytes(GREY_BYTES)
"""Stands in where an index of the method's version 2 answers, which has none."""
_HEAD = struct.Struct("<IQ16shB")
_SHOWN = struct.Struct(f"<BB{Framing.BYTES}s2f")
"""Follows the instance's name. The features come last."""
_LARGEST_MM = 60_000


@dataclass(frozen=True, kw_only=True)
class ImageRecord:
    """Where an indexed picture came from."""

    instance: str
    frame: int
    study: int
    digest: bytes
    age: int | None
    shown: FrameFacts


def put(
    transaction: Transaction,
    key: int,
    record: ImageRecord,
    features: NDArray[np.uint8],
    spots: NDArray[np.uint8],
) -> None:
    name = record.instance.encode()
    age = -1 if record.age is None else record.age
    head = _HEAD.pack(record.frame, record.study, record.digest, age, len(name))
    value = head + name + _packed(record.shown) + features.tobytes()
    transaction.append(TABLE, key.to_bytes(4), value)
    if len(spots):
        transaction.append(_GREYS, key.to_bytes(4), spots[:GREY_BYTES].tobytes())
        transaction.append(_SPOTS, key.to_bytes(4), spots[GREY_BYTES:].tobytes())


def delete(transaction: Transaction, key: int) -> None:
    for table in TABLES:
        transaction.delete(table, key.to_bytes(4))


def get(transaction: Transaction, key: int, feature_bytes: int) -> ImageRecord | None:
    value = transaction.get(TABLE, key.to_bytes(4))
    if value is None:
        return None
    frame, study, digest, age, length = _HEAD.unpack_from(value)
    shown = value[_HEAD.size + length : -feature_bytes]
    return ImageRecord(
        instance=value[_HEAD.size : _HEAD.size + length].decode(),
        frame=frame,
        study=study,
        digest=digest,
        age=None if age < 0 else age,
        shown=_unpacked(shown),
    )


def features_of(transaction: Transaction, keys: Sequence[int], size: int) -> tuple[Features, Mask]:
    """The features of the `keys` that are still held, and which those are."""
    values = [transaction.get(TABLE, key.to_bytes(4)) for key in keys]
    held = np.array([value is not None for value in values], dtype=np.bool_)
    joined = b"".join([value[-size:] for value in values if value is not None])
    return np.frombuffer(joined, np.uint8).reshape(-1, size), held


def spots_of(transaction: Transaction, keys: Sequence[int]) -> Features:
    """The greys and spots of the `keys` that are still held."""
    parts: list[bytes] = []
    for key in keys:
        if spots := transaction.get(_SPOTS, key.to_bytes(4)):
            parts += transaction.get(_GREYS, key.to_bytes(4)) or _NO_GREYS, spots
    return np.frombuffer(b"".join(parts), np.uint8).reshape(-1, BYTES)


def _packed(shown: FrameFacts) -> bytes:
    size = shown.size_mm if shown.size_mm and max(shown.size_mm) < _LARGEST_MM else (0, 0)
    numbers = PLANES.index(shown.plane), WEIGHTINGS.index(shown.weighting)
    return _SHOWN.pack(*numbers, shown.framing.to_bytes(), *size)


def _unpacked(packed: bytes) -> FrameFacts:
    plane, weighting, framing, width, height = _SHOWN.unpack(packed)
    size = (width, height) if width and height else None
    return FrameFacts(PLANES[plane], WEIGHTINGS[weighting], Framing.from_bytes(framing), size)
