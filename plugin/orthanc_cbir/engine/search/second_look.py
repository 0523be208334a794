"""Fetches the pixels of a marked search's leading candidates, for a second look at them."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np

from cbir_core.arrays import Floats, Picture
from cbir_core.features.view import View
from cbir_core.pixels import PixelError
from cbir_core.search import Hit
from cbir_core.search.second_look import Pixels, SliceChoice
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.orthanc.client import FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.search.examples import ResolvedExample
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.decoding import DecodedFrame
from orthanc_cbir.engine.workers.files import Files

_LARGEST_FILE = 4 << 20
"""A dozen larger ones take too long to fetch and decode, and are judged by the index alone."""
_REMEMBERED = 128
_AT_ONCE = 2


class SecondLooks:
    """Remembers the latest pictures and their patches, for the next page or another filter."""

    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders
        self._decoded = lru_cache(_REMEMBERED)(self._decode)
        self._patches: OrderedDict[tuple[str, bytes], Floats] = OrderedDict()
        self._lock = threading.Lock()

    def of(
        self, pipeline: Pipeline, like: Sequence[ResolvedExample], hit_filter: HitFilter
    ) -> Pixels | None:
        """For one search. None unless the user marked the first example: others must be quick."""
        if not (like and like[0].is_one_image) or (picture := like[0].images[0].picture) is None:
            return None
        return Pixels(
            picture,
            like[0].images[0].partition == "CT",
            partial(self._pictures, pipeline.method.view, hit_filter),
            partial(self._patches_of, pipeline),
            partial(self._choose_slices, pipeline.method.view, hit_filter),
        )

    def _choose_slices(
        self, view: View, hit_filter: HitFilter, hits: Sequence[Hit], choose: SliceChoice
    ) -> None:
        def land(hit: Hit, beside: Sequence[Instance]) -> None:
            instance = hit_filter.authorised(hit).instance
            if beside and (own := self._frame(instance, hit.frame, view)):
                slices = {instance: own.picture}
                for each in beside:
                    if (other := self._frame(each, 0, view)) and other.framing == own.framing:
                        slices[each] = other.picture
                hit_filter.show(hit, list(slices)[choose(hit, list(slices.values()))])

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(land, hits, hit_filter.beside(hits)))

    def _pictures(
        self, view: View, hit_filter: HitFilter, hits: Sequence[Hit]
    ) -> list[tuple[Hit, Picture]]:
        """Only images that the filter gave, so no file is read that the caller may not see."""

        def seen(hit: Hit) -> list[tuple[Hit, Picture]]:
            frame = self._frame(hit_filter.authorised(hit).instance, hit.frame, view)
            return [(hit, frame.picture)] if frame else []

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return [each for found in pool.map(seen, hits) for each in found]

    def _frame(self, instance: Instance, frame: int, view: View) -> DecodedFrame | None:
        try:
            return self._decoded(instance, frame, view) if instance.size <= _LARGEST_FILE else None
        except (FileUnreadable, PixelError, OperationalError):
            return None

    def _decode(self, instance: Instance, frame: int, view: View) -> DecodedFrame:
        with self._files.fetched(instance) as source:
            return self._decoders.decode(source, view, [frame]).frames[0]

    def _patches_of(self, pipeline: Pipeline, pictures: Sequence[Picture]) -> Floats | None:
        keys = [(pipeline.method.name, hashlib.sha256(p.tobytes()).digest()) for p in pictures]
        with self._lock:
            known = {key: self._patches.pop(key) for key in keys if key in self._patches}
        wanted = {key: p for key, p in zip(keys, pictures, strict=True) if key not in known}
        try:
            known.update(zip(wanted, pipeline.encoder.patches([*wanted.values()]), strict=True))
        except OperationalError:
            return None
        finally:
            with self._lock:
                self._patches.update(known)
                while len(self._patches) > _REMEMBERED:
                    self._patches.popitem(last=False)
        return np.array([known[key] for key in keys], np.float32)
