"""Fetches, decodes and encodes the findings of one instance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cbir_core.arrays import Features
from cbir_core.features.marks import MarkedPictures
from cbir_core.index import EncodedInstance
from cbir_core.pixels import NotSearchable, PixelError
from orthanc_cbir.engine.indexing.library.marks import Mark, version_of
from orthanc_cbir.engine.indexing.outcomes import Encoded, Gone, Outcome, Rejected, RetryableFailure
from orthanc_cbir.engine.indexing.processor import InstanceProcessor
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.client import FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.decoding import DecodedMark
from orthanc_cbir.engine.workers.process import WorkerLost


@dataclass(frozen=True)
class FindingDescriber:
    """Turns findings into outcomes, on many threads at once.

    A failure that is no fault of the finding or its image is raised, not returned.
    """

    processor: InstanceProcessor
    decoders: Decoders
    encode: Callable[[Sequence[MarkedPictures]], tuple[Features, Features]]

    def describe(self, marks: Sequence[Mark], held: Mapping[str, str]) -> dict[str, Outcome]:
        """The outcome for each of one instance's findings, but for those `held` as they are now."""
        stored, study = self.processor.look_up(marks[0].instance), marks[0].study
        if stored is None:
            return {mark.id: Gone() for mark in marks}
        outcome: Outcome
        try:
            self.processor.raise_if_excluded(stored)
            marks = [m for m in marks if held.get(m.id) != version_of(m, stored.version)]
            return self._describe(stored, study, marks) if marks else {}
        except PixelError as error:
            outcome = _rejected(stored, study, error)
        except WorkerLost as error:
            outcome = RetryableFailure(stored, study, str(error), may_crash_again=not error.killed)
        except FileUnreadable as error:
            outcome = RetryableFailure(stored, study, str(error), may_crash_again=False)
        return {mark.id: outcome for mark in marks}

    def _describe(self, stored: Instance, study: str, marks: Sequence[Mark]) -> dict[str, Outcome]:
        with self.processor.fetched(stored) as source:
            header, decoded = self.decoders.marks(source, [(m.frame, m.region) for m in marks])
        outcomes: dict[str, Outcome] = {}
        usable: dict[str, DecodedMark] = {}
        for mark, each in zip(marks, decoded, strict=True):
            if isinstance(each, PixelError):
                outcomes[mark.id] = _rejected(stored, study, each)
            else:
                usable[mark.id] = each
        if usable:
            _, rows = self.encode([each.pictures for each in usable.values()])
            for (finding, each), row in zip(usable.items(), rows, strict=True):
                described = [each.frame], [each.digest], row[None], [each.shown]
                outcomes[finding] = Encoded(
                    stored, study, EncodedInstance(header.facts, *described)
                )
        return outcomes


def _rejected(stored: Instance, study: str, error: PixelError) -> Rejected:
    state = State.SKIPPED if isinstance(error, NotSearchable) else State.FAILED
    return Rejected(stored, study, state, str(error))
