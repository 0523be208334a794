"""Describes an example from its pixels, where the index does not hold what is needed."""

import hashlib
import threading
from collections import OrderedDict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Picture
from cbir_core.index import partition_of
from cbir_core.pixels import PixelError
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.decoding import DecodedFrame, DecodedMark, FileHeader, Source
from orthanc_cbir.engine.workers.files import Files

_REMEMBERED = 128


@dataclass(frozen=True)
class ExampleImage:
    instance: str | None
    frame: int
    features: NDArray[np.uint8]
    digest: bytes
    partition: str | None
    issuer: str
    size_mm: tuple[float, float] | None
    """The width and height of the whole stored picture."""
    series: str | None = None
    mark: NDArray[np.uint8] | None = None
    picture: Picture | None = None
    """With a mark, what the network saw."""


Described = tuple[FileHeader, list[ExampleImage]]


class ExampleDescriber:
    """Remembers the features of the latest marks, for the next page or another filter."""

    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders
        self._remembered: OrderedDict[object, Described] = OrderedDict()
        self._lock = threading.Lock()

    def describe(
        self,
        pipeline: Pipeline,
        file: Instance | bytes,
        frame: int | None,
        most: int,
        region: Box | None,
    ) -> Described:
        """Describe one frame of a stored or an uploaded file, or up to `most` spread over it."""
        if not (region and pipeline.method.has_regions):
            return self._pictures(pipeline, file, frame, most, region)
        version = hashlib.sha256(file).digest() if isinstance(file, bytes) else file.version
        key = pipeline.generation.folder, version, frame, region
        with self._lock:
            described = self._remembered.get(key)
        described = described or self._mark(pipeline, file, frame, region)
        with self._lock:
            self._remembered[key] = described
            self._remembered.move_to_end(key)
            if len(self._remembered) > _REMEMBERED:
                self._remembered.popitem(last=False)
        return described

    def _pictures(
        self,
        pipeline: Pipeline,
        file: Instance | bytes,
        frame: int | None,
        most: int,
        crop: Box | None,
    ) -> Described:
        view, frames = replace(pipeline.method.view, crop=crop), None if frame is None else [frame]
        with self._fetched(file) as source:
            decoded = self._decoders.decode(source, view, frames, most)
        rows = pipeline.encoder.describe([each.picture for each in decoded.frames], urgent=True)
        pairs = zip(decoded.frames, rows, strict=True)
        return decoded.header, [_image(decoded.header, each, row) for each, row in pairs]

    def _mark(
        self, pipeline: Pipeline, file: Instance | bytes, frame: int | None, region: Box
    ) -> Described:
        with self._fetched(file) as source:
            header, [decoded] = self._decoders.marks(source, [(frame, region)])
        if isinstance(decoded, PixelError):
            raise decoded
        [whole], [mark] = pipeline.encoder.describe_marks([decoded.pictures], urgent=True)
        return header, [
            replace(_image(header, decoded, whole), mark=mark, picture=decoded.pictures.whole)
        ]

    def _fetched(self, file: Instance | bytes) -> AbstractContextManager[Source]:
        return (
            nullcontext(file) if isinstance(file, bytes) else self._files.fetched(file, keep=True)
        )


def _image(
    header: FileHeader, decoded: DecodedFrame | DecodedMark, features: NDArray[np.uint8]
) -> ExampleImage:
    facts = header.facts
    partition = partition_of(facts.modality) if facts.modality else None
    origin = decoded.digest, partition, facts.issuer, decoded.shown.size_mm
    return ExampleImage(None, decoded.frame, features, *origin)
