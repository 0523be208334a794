"""Fetches the pixels of a marked search's leading candidates, for a second look at them."""

from collections.abc import Sequence

from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.search.examples import ResolvedExample
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.files import Files


class SecondLooks:
    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders

    def of(
        self, pipeline: Pipeline, like: Sequence[ResolvedExample], hit_filter: HitFilter
    ) -> object:
        """The second look for one search. None if it has no mark."""
        return None
