"""From the examples of a request to the features that stand for them."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import spread
from cbir_core.codes.regions import Box
from cbir_core.index import partition_of
from cbir_core.pixels import PixelError
from orthanc_cbir.engine.archive import FileUnreadable, Stored
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing.ledger import Entry, State
from orthanc_cbir.engine.indexing.pipeline import Pipeline, Site
from orthanc_cbir.engine.searching.kin import Origin
from orthanc_cbir.engine.searching.lookup import look_up
from orthanc_cbir.engine.searching.request import Specimen
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.decoding import Heading, Source
from orthanc_cbir.engine.workers.process import WorkerLost

T = TypeVar("T")

IMAGES_PER_EXAMPLE = 16
IMAGES_PER_QUERY = 64
_ENCODED_ON_THE_SPOT = 4
"""For one series or study. The rest move to the front of the queue."""
_TRIED_ON_THE_SPOT = 12
_MOST_HURRIED = 5000


@dataclass(frozen=True)
class Image:
    instance: str | None
    frame: int
    features: NDArray[np.uint8]
    digest: bytes
    partition: str | None
    issuer: str


@dataclass(frozen=True)
class Resolved:
    images: list[Image]
    origin: Origin
    region: Box | None = None


class _Unusable(Exception):
    """One image cannot serve, though others of the same example may."""


class Examples:
    """For one request."""

    def __init__(
        self, site: Site, pipeline: Pipeline, decoders: Decoders, caller: Caller, count: int
    ) -> None:
        self._site, self._pipeline, self._decoders, self._caller = site, pipeline, decoders, caller
        self._view = pipeline.method.view
        self._most = max(min(IMAGES_PER_EXAMPLE, IMAGES_PER_QUERY // max(count, 1)), 1)

    def resolve(self, specimen: Specimen) -> Resolved:
        method, region = self._pipeline.method, Box(*specimen.Region) if specimen.Region else None
        self._view = method.view if method.has_regions else replace(method.view, crop=region)
        try:
            resolved = self._resolve(specimen, 1 if region else self._most)
            origin = replace(resolved.origin, is_feedback=specimen.Feedback)
            return Resolved(resolved.images, origin, region)
        except _Unusable as error:
            message = f"The example has no image to search with. {error}."
            raise ApiError(422, "UnusableExample", message) from None

    def _resolve(self, specimen: Specimen, most: int) -> Resolved:
        caller = self._caller
        if specimen.Image:
            heading, images = self._encode(_from_base64(specimen.Image), specimen.Frame, most)
            origin = Origin(None, heading.study_uid, heading.patient_id, heading.facts.issuer)
            return Resolved(images, origin)
        [(name, value)] = specimen.given.items()
        kind, identifier = look_up(caller, name, value)
        if kind == "Instance":
            stored = caller.require_instance(identifier)
            study = caller.study_of(stored)
            images = self._images(stored, specimen.Frame, most)
        elif kind == "Series":
            study = caller.study(caller.series(identifier)["ParentStudy"])
            images = self._spread_over([identifier])
        else:
            study = caller.study(identifier)
            images = self._spread_over(study["Series"])
        digests = frozenset(image.digest for image in images)
        return Resolved(images, Origin.of(study, images[0].issuer, digests))

    def _spread_over(self, series: list[str]) -> list[Image]:
        """An equal share of images from each series, spread evenly along it."""
        members = [
            found["Instances"] for found in map(self._caller.series, sorted(series)) if found
        ]
        with self._pipeline.generation.ledger() as view:
            entries = {i: view.get(i) or Entry(State.PENDING) for i in chain(*members)}
        waiting = [sorted(i for i in ids if entries[i].state is State.PENDING) for ids in members]
        runs = []
        for ids in members:
            ordered = sorted(ids, key=lambda instance: (entries[instance].number, instance))
            runs.append([(i, frame) for i in ordered for frame in entries[i].frames])
        runs = sorted(filter(None, runs), key=len, reverse=True)
        turns = list(islice(_in_turn([[n] * len(run) for n, run in enumerate(runs)]), self._most))
        chosen = [run[at] for n, run in enumerate(runs) for at in spread(len(run), turns.count(n))]

        images: list[Image] = []
        reasons = [entry.reason for entry in entries.values() if entry.reason]
        room = min(_ENCODED_ON_THE_SPOT, self._most - len(chosen))
        fresh: list[tuple[str, int | None]] = [(i, None) for i in _in_turn(waiting)]
        for instance, frame in [*chosen, *fresh[:_TRIED_ON_THE_SPOT]]:
            if frame is None and room <= 0:
                break
            try:
                if stored := self._caller.instance(instance):
                    share = max(room // len(fresh), 1) if frame is None else 1
                    found = self._images(stored, frame, share)
                    images += found
                    room -= len(found) if frame is None else 0
            except _Unusable as error:
                reasons.append(str(error))
        self._pipeline.hurry([instance for instance, _ in fresh[:_MOST_HURRIED]])
        if not images and len(fresh) > _TRIED_ON_THE_SPOT:
            raise ApiError(503, "NotIndexedYet", "The example is next in line to be indexed.")
        if not images:
            raise _Unusable(max(reasons, key=reasons.count, default="It has no readable instance"))
        return images

    def _images(self, stored: Stored, frame: int | None, most: int) -> list[Image]:
        if not self._view.crop and (indexed := self._indexed(stored, frame, most)):
            return indexed
        try:
            with self._site.files.fetched(stored, keep=True) as source:
                _, images = self._encode(source, frame, most)
        except (FileUnreadable, PixelError) as error:
            raise _Unusable(str(error)) from None
        return [replace(image, instance=stored.instance) for image in images]

    def _indexed(self, stored: Stored, frame: int | None, most: int) -> list[Image]:
        generation = self._pipeline.generation
        entry = generation.entry(stored.instance)
        if entry is None or entry.version != stored.version:
            return []
        keys = [k for k, f in zip(entry.keys, entry.frames, strict=True) if frame in (None, f)]
        images = []
        for key in (keys[place] for place in spread(len(keys), most)):
            features, _ = generation.index.features([key])
            if record := generation.index.record(key):
                origin = record.digest, entry.partition, entry.issuer
                images.append(Image(stored.instance, record.frame, features[0], *origin))
        return images

    def _encode(self, source: Source, frame: int | None, most: int) -> tuple[Heading, list[Image]]:
        frames = None if frame is None else [frame]
        try:
            decoded = self._decoders.decode(source, self._view, frames, most)
        except (PixelError, WorkerLost) as error:
            raise _Unusable(str(error)) from None
        heading, shots = decoded.heading, decoded.shots
        partition = partition_of(heading.facts.modality) if heading.facts.modality else None
        features = self._pipeline.encoder.describe([shot.picture for shot in shots], urgent=True)
        return heading, [
            Image(None, shot.frame, row, shot.digest, partition, heading.facts.issuer)
            for shot, row in zip(shots, features, strict=True)
        ]


def _in_turn(lists: list[list[T]]) -> Iterator[T]:
    """The first of each list, then the second of each, and so on."""
    return (item for items in zip_longest(*lists) for item in items if item is not None)


def _from_base64(text: str) -> bytes:
    """Line breaks, and the prefix of a data URL, are as tools and browsers write it."""
    try:
        return base64.b64decode(re.sub(r"^data:[^,]*,|\s+", "", text), validate=True)
    except ValueError:
        raise ApiError(400, "BadRequest", "Image must be a file in base64.") from None
