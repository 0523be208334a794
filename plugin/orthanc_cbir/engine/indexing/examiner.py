"""Looks at one queued instance: fetch, decode, encode."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence

from cbir_core.arrays import Features, Picture
from cbir_core.features.view import View
from cbir_core.index import Described
from cbir_core.pixels import NotSearchable, PixelError, unsearchable_class
from orthanc_cbir.engine.archive import Archive, FileUnreadable, Stored
from orthanc_cbir.engine.files import LARGE_BYTES, Files
from orthanc_cbir.engine.indexing.ledger import State
from orthanc_cbir.engine.indexing.outcomes import Encoded, Gone, Outcome, SetAside, Stumbled
from orthanc_cbir.engine.rules import EXCLUDED, Rules
from orthanc_cbir.engine.workers.decoders import Decoded, Decoders
from orthanc_cbir.engine.workers.process import WorkerLost

_FETCHES = 4
"""At a time, each of which holds one of Orthanc's threads."""
_VOLUMES = 2
"""Large files at a time between fetch and features, since each can hold a thousand pictures."""


class Examiner:
    """For many threads at once. What is no fault of the instance is raised, not returned."""

    def __init__(
        self,
        archive: Archive,
        files: Files,
        rules: Rules,
        decoders: Decoders,
        encode: Callable[[Sequence[Picture]], Features],
        view: View,
    ) -> None:
        self._archive, self._files, self._rules = archive, files, rules
        self._decoders, self._encode, self._view = decoders, encode, view
        self._asking = threading.Semaphore(_FETCHES)
        self._holding = threading.Semaphore(decoders.count + 1)
        self._volumes = threading.Semaphore(_VOLUMES)
        # A series' identifier is a hash over its study's, so its parent never changes.
        self._study_of = functools.lru_cache(256)(self._ask_study)

    def examine(self, instance: str) -> Outcome:
        with self._asking:
            stored = self._archive.stored(instance)
            if stored is None:
                return Gone()
            try:
                study = self._study_of(stored.series)
            except LookupError:
                return Gone()
        try:
            with self._volumes if stored.size > LARGE_BYTES else contextlib.nullcontext():
                return Encoded(stored, study, self._describe(stored))
        except NotSearchable as error:
            return SetAside(stored, study, State.SKIPPED, str(error))
        except PixelError as error:
            return SetAside(stored, study, State.FAILED, str(error))
        except WorkerLost as error:
            return Stumbled(stored, study, str(error), may_be_poison=not error.killed)
        except FileUnreadable as error:
            return Stumbled(stored, study, str(error), may_be_poison=False)

    def _describe(self, stored: Stored) -> Described:
        decoded = self.decode(stored)
        return Described(
            decoded.heading.facts,
            [shot.frame for shot in decoded.shots],
            [shot.digest for shot in decoded.shots],
            self._encode([shot.picture for shot in decoded.shots]),
        )

    def decode(self, stored: Stored, most: int | None = None) -> Decoded:
        with self._holding, contextlib.ExitStack() as held:
            with self._asking:
                self._refuse_unwanted(stored)
                source = held.enter_context(self._files.fetched(stored))
            return self._decoders.decode(source, self._view, most=most)

    def _refuse_unwanted(self, stored: Stored) -> None:
        if not self._rules.admit(stored.instance):
            raise NotSearchable(EXCLUDED)
        if stored.size > LARGE_BYTES:
            metadata = self._archive.get(f"/instances/{stored.instance}/metadata?expand") or {}
            if reason := unsearchable_class(metadata.get("SopClassUid", "")):
                raise NotSearchable(reason)

    def _ask_study(self, series: str) -> str:
        resource = self._archive.get(f"/series/{series}")
        if resource is None:
            raise LookupError
        return str(resource["ParentStudy"])
