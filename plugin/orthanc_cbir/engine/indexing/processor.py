"""Fetches, decodes and encodes one queued instance."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from cbir_core.annotations import SKIP_REASONS, is_annotation
from cbir_core.arrays import Features, Picture
from cbir_core.features.view import View
from cbir_core.index import EncodedInstance
from cbir_core.pixels import NotSearchable, PixelError, unsearchable_class
from orthanc_cbir.engine.indexing.annotations.reader import AnnotationReader
from orthanc_cbir.engine.indexing.localisers import LOCALISER_SERIES, SeriesVerdicts
from orthanc_cbir.engine.indexing.outcomes import (
    Encoded,
    Gone,
    Outcome,
    Rejected,
    RetryableFailure,
    SetAside,
)
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.indexing.rules import EXCLUDED, InclusionRules
from orthanc_cbir.engine.indexing.thinning.screen import SliceScreen
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers.decoders import Decoded, Decoders
from orthanc_cbir.engine.workers.decoding import Source
from orthanc_cbir.engine.workers.files import LARGE_BYTES, Files
from orthanc_cbir.engine.workers.process import WorkerLost

_FETCHES = 4
"""At a time, each of which holds one of Orthanc's threads."""
_ANNOTATIONS = 2
"""At a time, each of which may ask Orthanc about many images."""
_VOLUMES = 2
"""Large files at a time between fetch and features, since each can hold a thousand pictures."""


class InstanceProcessor:
    """Turns an instance into an outcome, on many threads at once.

    A failure that is no fault of the instance is raised, not returned.
    """

    def __init__(
        self,
        archive: Archive,
        files: Files,
        rules: InclusionRules,
        decoders: Decoders,
        encode: Callable[[Sequence[Picture]], Features],
        view: View,
        annotations: AnnotationReader,
        screen: SliceScreen,
    ) -> None:
        self._archive, self._files, self._rules = archive, files, rules
        self._decoders, self._encode, self._view = decoders, encode, view
        self._annotations, self._screen = annotations, screen
        self._fetching = threading.Semaphore(_FETCHES)
        self._in_memory = threading.Semaphore(decoders.count + 1)
        self._reading = threading.Semaphore(_ANNOTATIONS)
        self._volumes = threading.Semaphore(_VOLUMES)
        self.series = SeriesVerdicts(archive)

    def process(self, instance: str) -> Outcome:
        with self._fetching:
            if self._screen.is_set_aside(instance):
                return SetAside()
            stored = self._screen.listed(instance) or self._archive.instance(instance)
            if stored is None or (series := self.series.series_of(stored)) is None:
                return Gone()
            if not self.series.in_localiser(stored):
                self._screen.look_at(stored, series)
        if self._screen.is_set_aside(instance):
            return SetAside()
        study = series.study
        try:
            with self._volumes if stored.size > LARGE_BYTES else contextlib.nullcontext():
                return self._encode_or_read(stored, study)
        except NotSearchable as error:
            return Rejected(stored, study, State.SKIPPED, str(error))
        except PixelError as error:
            return Rejected(stored, study, State.FAILED, str(error))
        except WorkerLost as error:
            return RetryableFailure(stored, study, str(error), may_crash_again=not error.killed)
        except FileUnreadable as error:
            return RetryableFailure(stored, study, str(error), may_crash_again=False)

    def look_up(self, instance: str) -> Instance | None:
        with self._fetching:
            return self._archive.instance(instance)

    def _encode_or_read(self, stored: Instance, study: str) -> Outcome:
        try:
            decoded = self.decode(stored)
        except NotSearchable as error:
            with self._reading:
                if str(error) in SKIP_REASONS and is_annotation(self._archive.sop_class(stored.id)):
                    return self._annotations.read(stored, study, str(error))
            raise
        return Encoded(stored, study, self._encoded(decoded), decoded.header.frame_of_reference)

    def _encoded(self, decoded: Decoded) -> EncodedInstance:
        return EncodedInstance(
            decoded.header.facts,
            [each.frame for each in decoded.frames],
            [each.digest for each in decoded.frames],
            self._encode([each.picture for each in decoded.frames]),
            [each.shown for each in decoded.frames],
        )

    def decode(self, stored: Instance, most: int | None = None) -> Decoded:
        self.raise_if_excluded(stored)
        with self.fetched(stored) as source:
            return self._decoders.decode(source, self._view, most=most)

    @contextlib.contextmanager
    def fetched(self, stored: Instance) -> Iterator[Source]:
        """The file, once it is its turn to take up one of Orthanc's threads, and memory."""
        with self._in_memory, contextlib.ExitStack() as held:
            with self._fetching:
                source = held.enter_context(self._files.fetched(stored))
            yield source

    def raise_if_excluded(self, stored: Instance) -> None:
        with self._fetching:
            self._raise_if_excluded(stored)

    def _raise_if_excluded(self, stored: Instance) -> None:
        if not self._rules.admit(stored.id):
            raise NotSearchable(EXCLUDED)
        if self.series.in_localiser(stored):
            raise NotSearchable(LOCALISER_SERIES)
        is_large = stored.size > LARGE_BYTES
        if is_large and (reason := unsearchable_class(self._archive.sop_class(stored.id))):
            raise NotSearchable(reason)
