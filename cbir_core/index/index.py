"""The index: features in the store, and for each partition its codes in memory."""

import io
import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features, Mask
from cbir_core.codes.codec import Codec
from cbir_core.features import spots
from cbir_core.index import blocks, records
from cbir_core.index.blocks import Blocks
from cbir_core.index.records import ImageRecord
from cbir_core.index.store import Store, Transaction
from cbir_core.index.table import NO_AGE, PLANES, WEIGHTINGS, Table, converted, number_of, row_type
from cbir_core.index.vocabulary import TABLE as VOCABULARY
from cbir_core.index.vocabulary import Vocabulary
from cbir_core.learning import model as learnt
from cbir_core.learning.model import LabelModel
from cbir_core.methods import Method
from cbir_core.pixels import Facts
from cbir_core.pixels.facts import FrameFacts

_COUNTERS, _PARTITIONS, _CODECS, _DIGESTS = "counters", "partitions", "codecs", "digests"
TABLES = (*records.TABLES, blocks.TABLE, VOCABULARY, _COUNTERS, _PARTITIONS, _CODECS, _DIGESTS)
OUTLINES = "outlines"
"""The column that holds a little of each image's most distinct spots."""


def partition_of(modality: str) -> str:
    """The partition of a modality: its own, except that CR and DX share one."""
    return "DX" if modality == "CR" else modality or "OT"


def modalities_of(partition: str) -> list[str]:
    return ["CR", "DX"] if partition == "DX" else [partition]


@dataclass(frozen=True)
class EncodedInstance:
    """The searchable frames of one instance."""

    facts: Facts
    frames: Sequence[int]
    digests: Sequence[bytes]
    features: Features
    """As the method's encoder gives them."""
    shown: Sequence[FrameFacts] = ()
    """One for each frame, or none where nothing is known."""


@dataclass(frozen=True)
class Partition:
    """The images of one modality, hashed by one codec."""

    name: str
    codec: Codec
    fitted_on: int
    """How many images the partition held when the codec was fitted; 0 for the shipped codec."""
    model: LabelModel | None
    """What was learnt from labels, if it is in force."""
    blocks: Blocks = field(repr=False)
    table: Table = field(repr=False)


class PartitionChanges(TypedDict, total=False):
    codec: Codec
    fitted_on: int
    model: LabelModel | None


class Index:
    """Holds the features and codes of all images, by partition.

    Changes take the caller's transaction, so they commit together with the caller's own.
    """

    def __init__(self, store: Store, method: Method) -> None:
        self.store = store
        self.method = method
        self.partitions: dict[str, Partition] = {}
        """Replaced, never changed, so a reader that takes it once sees one state."""
        self._recoding = threading.Lock()
        self._drafts: dict[str, Partition] = {}
        with store.read() as transaction:
            self.vocabulary = Vocabulary(transaction)
            for name, _ in list(transaction.scan(_PARTITIONS)):
                self._publish(self._load(transaction, name.decode()))
            layouts = {int.from_bytes(key) for key, _ in transaction.scan(_CODECS)}
        for abandoned in layouts - {p.blocks.layout for p in self.partitions.values()}:
            store.write(partial(_drop, layout=abandoned))

    def __len__(self) -> int:
        return sum(len(partition.table) for partition in self.partitions.values())

    def add(
        self, transaction: Transaction, instances: Sequence[tuple[str, str, str, EncodedInstance]]
    ) -> list[range]:
        """Add (instance, series, study, what it shows), and return the keys given to each."""
        first = _next_numbers(transaction, b"key", sum(len(item[3].frames) for item in instances))
        given: list[range] = []
        batches: dict[str, list[tuple[tuple[int, ...], NDArray[np.uint8]]]] = defaultdict(list)
        for instance, series, study, encoded in instances:
            given.append(keys := range(first, first := first + len(encoded.frames)))
            facts = self._facts(transaction, series, study, encoded.facts)
            each_shown = encoded.shown or [FrameFacts()] * len(keys)
            for key, frame, digest, features, shown in zip(
                keys, encoded.frames, encoded.digests, encoded.features, each_shown, strict=True
            ):
                record = ImageRecord(
                    instance=instance,
                    frame=frame,
                    study=number_of(study),
                    digest=digest,
                    age=encoded.facts.age,
                    shown=shown,
                )
                records.put(
                    transaction, key, record, *np.split(features, [self.method.feature_bytes])
                )
                transaction.put(_DIGESTS, _digest_key(record.study, digest) + key.to_bytes(4))
                row = key, *facts, PLANES.index(shown.plane), WEIGHTINGS.index(shown.weighting)
                batches[partition_of(encoded.facts.modality)].append((row, features))
        for name, batch in batches.items():
            rows = np.array([facts for facts, _ in batch], row_type({}))
            partition = self.partitions.get(name) or self._create(transaction, name)
            described = np.stack([features for _, features in batch])
            rows = converted(rows, partition.table.row_type)
            if self.method.has_regions:
                rows[OUTLINES] = spots.Spots(described).outlines()
            self._append(transaction, partition, rows, described)
        return given

    def remove(self, transaction: Transaction, keys: Sequence[int]) -> None:
        for key in keys:
            if record := records.get(transaction, key, self.method.feature_bytes):
                records.delete(transaction, key)
                name = _digest_key(record.study, record.digest) + key.to_bytes(4)
                transaction.delete(_DIGESTS, name)
        gone = np.array(keys, np.uint32)
        for partition in [*self.partitions.values(), *self._drafts.values()]:
            partition.blocks.delete(transaction, gone)
            transaction.on_commit.append(partial(partition.table.delete, gone))

    def record(self, key: int) -> ImageRecord | None:
        with self.store.read() as transaction:
            return records.get(transaction, key, self.method.feature_bytes)

    def features(self, keys: Sequence[int], *, with_spots: bool = False) -> tuple[Features, Mask]:
        """The features of the `keys` that are still held, and which those are."""
        with self.store.read() as transaction:
            features, held = records.features_of(transaction, keys, self.method.feature_bytes)
            if with_spots:
                features = np.hstack([features, records.spots_of(transaction, keys)])
            return features, held

    def holds_copy(self, study: int, digest: bytes) -> bool:
        """Whether the study has an indexed image with exactly these pixels."""
        with self.store.read() as transaction:
            return any(transaction.scan(_DIGESTS, _digest_key(study, digest)))

    def recode(self, name: str, **changes: Unpack[PartitionChanges]) -> None:
        """Hash a partition again from its stored features, beside the codes that are answering.

        Each block is its own write, so arrivals and deletions go on in between. The write that
        reaches the end also makes the swap.
        """
        with self._recoding:
            self._recode(self.partitions[name], changes)

    def _recode(self, old: Partition, changes: PartitionChanges) -> None:
        name, wanted = old.name, replace(old, **changes)

        def begin(transaction: Transaction) -> Partition:
            draft = self._draft(transaction, name, wanted.codec, wanted.fitted_on, wanted.model)
            transaction.on_commit.append(partial(self._drafts.update, {name: draft}))
            return draft

        def advance(transaction: Transaction, first_key: int) -> int | None:
            source = old.blocks.read(transaction, first_key)
            rows, last = next(source, None), next(source, None) is None
            if rows is not None:
                size = self.method.feature_bytes
                features, _ = records.features_of(transaction, rows["key"].tolist(), size)
                self._append(transaction, draft, rows, features)
            if rows is None or last:
                self._install(transaction, draft)
                _drop(transaction, old.blocks.layout)
                transaction.on_commit.append(partial(self._drafts.pop, name))
                return None
            return int(rows["key"][0]) + blocks.KEYS_PER_BLOCK

        draft = self.store.write(begin)
        try:
            position: int | None = 0
            while position is not None:
                position = self.store.write(partial(advance, first_key=position))
        finally:
            self._drafts.pop(name, None)

    def _facts(
        self, transaction: Transaction, series: str, study: str, facts: Facts
    ) -> tuple[int, ...]:
        date = facts.study_date
        return (
            number_of(study),
            number_of(series, 4),
            date.year * 10000 + date.month * 100 + date.day if date else 0,
            NO_AGE if facts.age is None else min(facts.age, NO_AGE - 1),
            self.vocabulary.number(transaction, facts.modality),
            self.vocabulary.number(transaction, facts.body_part),
            self.vocabulary.number(transaction, facts.sex),
        )

    def _create(self, transaction: Transaction, name: str) -> Partition:
        partition = self._draft(transaction, name, self.method.default_codec, 0, None)
        self._install(transaction, partition)
        return partition

    def _draft(
        self,
        transaction: Transaction,
        name: str,
        codec: Codec,
        fitted_on: int,
        model: LabelModel | None,
    ) -> Partition:
        layout = _next_numbers(transaction, b"layout", 1)
        saved = io.BytesIO()
        np.savez(saved, allow_pickle=False, **codec.arrays(), **(model.arrays() if model else {}))
        transaction.put(_CODECS, layout.to_bytes(4), saved.getvalue())
        rows = self._row_type(codec, model)
        size = len(self.partitions[name].table) if name in self.partitions else 0
        return Partition(name, codec, fitted_on, model, Blocks(layout, rows), Table(rows, size))

    def _install(self, transaction: Transaction, partition: Partition) -> None:
        head = {
            "layout": partition.blocks.layout,
            "fitted_on": partition.fitted_on,
            "rows": partition.blocks.row_type.descr,
        }
        transaction.put(_PARTITIONS, partition.name.encode(), json.dumps(head).encode())
        transaction.on_commit.append(partial(self._publish, partition))

    def _publish(self, partition: Partition) -> None:
        self.partitions = self.partitions | {partition.name: partition}

    def _load(self, transaction: Transaction, name: str) -> Partition:
        head = json.loads(transaction.get(_PARTITIONS, name.encode()) or b"")
        saved = transaction.get(_CODECS, head["layout"].to_bytes(4)) or b""
        arrays = dict(np.load(io.BytesIO(saved)))
        codec, model = self.method.codec(arrays), LabelModel.of(arrays)
        rows = self._row_type(codec, model)
        stored = Blocks(head["layout"], np.dtype(list(map(tuple, head["rows"]))))
        table = Table(rows, sum(len(block) for block in stored.read(transaction)))
        for block in stored.read(transaction):
            table.append(converted(block, rows))
        return Partition(name, codec, head["fitted_on"], model, stored, table)

    def _append(
        self,
        transaction: Transaction,
        partition: Partition,
        facts: NDArray[np.void],
        features: Features,
    ) -> None:
        rows = converted(facts, partition.table.row_type).copy()
        for name, codes in partition.codec.encode(features).items():
            rows[name] = codes
        if partition.model:
            rows[learnt.COLUMN] = partition.model.encode(self.method.vectors(features))
        partition.blocks.append(transaction, rows)
        transaction.on_commit.append(partial(partition.table.append, rows))

    def _row_type(self, codec: Codec, model: LabelModel | None) -> np.dtype[np.void]:
        outlines = {OUTLINES: spots.OUTLINE_BYTES} if self.method.has_regions else {}
        labels = {learnt.COLUMN: learnt.CODE_BYTES} if model else {}
        return row_type(codec.code_bytes | outlines | labels)


def _drop(transaction: Transaction, layout: int) -> None:
    blocks.drop_layout(transaction, layout)
    transaction.delete(_CODECS, layout.to_bytes(4))


def _next_numbers(transaction: Transaction, counter: bytes, count: int) -> int:
    """The first of `count` numbers that were never given out before."""
    first = int.from_bytes(transaction.get(_COUNTERS, counter) or b"")
    transaction.put(_COUNTERS, counter, (first + count).to_bytes(8))
    return first


def _digest_key(study: int, digest: bytes) -> bytes:
    return study.to_bytes(8) + digest
