"""Judges whole series as localisers, and revises the verdict as their images arrive."""

import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from cbir_core.pixels import localisers
from cbir_core.pixels.geometry import Plane, plane_from
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import Encoded, Gone, Outcome, Rejected, SetAside
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance, Series

LOCALISER_SERIES = f"{localisers.LOCALISER}, and this series of a few images is one"
_REMEMBERED = 1024
_TRUSTED_SECONDS = 60.0


@dataclass
class _Verdict:
    """What a series was when Orthanc was last asked."""

    series: Series
    instances: tuple[str, ...]
    is_localiser: bool = False
    members: frozenset[Instance] | None = None
    """What was judged. None where no further image could make it a localiser."""
    asked_at: float = field(default_factory=time.monotonic)
    applied: bool = False
    """Whether the instances that were committed before it have been brought in line."""

    def covers(self, stored: Instance) -> bool:
        recent = time.monotonic() - self.asked_at < _TRUSTED_SECONDS
        return recent and (self.members is None or stored in self.members)


class SeriesVerdicts:
    """Knows each instance's series and whether that is a localiser, on many threads at once.

    Orthanc is asked again only for a new image of a short series, or after a minute.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._verdicts: OrderedDict[str, _Verdict] = OrderedDict()
        self._lock = threading.Lock()
        # One question at a time about a series, so that an older answer never replaces a newer.
        self._asking = [threading.Lock() for _ in range(64)]

    def series_of(self, stored: Instance) -> Series | None:
        """None if the series is gone."""
        verdict = self._verdict(stored)
        return verdict.series if verdict else None

    def in_localiser(self, stored: Instance) -> bool:
        verdict = self._verdict(stored)
        return bool(verdict and verdict.is_localiser)

    def commit(self, generation: Generation, outcomes: Mapping[str, Outcome]) -> None:
        """Commit the outcomes that agree with the latest verdicts. The others stay queued.

        Earlier instances that disagree are queued first, so that a crash cannot leave them out.
        """
        try:
            agreeing = {i: o for i, o in outcomes.items() if self._agrees(generation, o)}
        except BaseException:
            generation.release(outcomes)
            raise
        generation.release(outcomes.keys() - agreeing.keys())
        generation.commit_results(agreeing)

    def _agrees(self, generation: Generation, outcome: Outcome) -> bool:
        if isinstance(outcome, Gone | SetAside):
            return True
        verdict = self._remembered(outcome.stored.series) or self._verdict(outcome.stored)
        if verdict is None:
            return True
        if not verdict.applied:
            _requeue_disagreeing(generation, verdict)
        if verdict.is_localiser:
            return not isinstance(outcome, Encoded)
        return not (isinstance(outcome, Rejected) and outcome.reason == LOCALISER_SERIES)

    def _remembered(self, series: str) -> _Verdict | None:
        with self._lock:
            return self._verdicts.get(series)

    def _verdict(self, stored: Instance) -> _Verdict | None:
        with self._asking[hash(stored.series) % len(self._asking)]:
            verdict = self._remembered(stored.series)
            if verdict and verdict.covers(stored):
                return verdict
            if (series := self._archive.series(stored.series)) is None:
                return None
            verdict = self._judge(series, stored)
            with self._lock:
                self._verdicts[series.id] = verdict
                self._verdicts.move_to_end(series.id)
                if len(self._verdicts) > _REMEMBERED:
                    self._verdicts.popitem(last=False)
            return verdict

    def _judge(self, series: Series, stored: Instance) -> _Verdict:
        modality = series.modality.upper()
        if modality not in localisers.MODALITIES:
            return _Verdict(series, ())
        if len(series.instances) > localisers.MOST_IMAGES:
            return _Verdict(series, series.instances)
        alone = series.instances == (stored.id,)
        members = [stored] if alone else self._archive.instances_of_series(series.id)
        name = localisers.series_name(modality, series.description, series.protocol)
        planes = [plane for member in members for plane in _planes_of(member, modality)]
        is_localiser = localisers.is_localiser_series(modality, name, planes)
        is_localiser = is_localiser and not self._is_reformat(min(m.id for m in members))
        instances = tuple(member.id for member in members)
        return _Verdict(series, instances, is_localiser, frozenset(members))

    def _is_reformat(self, instance: str) -> bool:
        try:
            image_type = self._archive.text_tags(instance).get("ImageType", "")
        except FileUnreadable:
            return False
        return localisers.is_reformat(image_type.split("\\"))


def _planes_of(member: Instance, modality: str) -> list[Plane | None]:
    """Orthanc does not know the planes of frames. A file of a few counts as one image."""
    if member.frame_count == 1:
        return [plane_from(("0", "0", "0"), member.orientation.split("\\"))]
    few = member.frame_count <= localisers.MOST_IN_ONE_PLANE[modality]
    return [None] * (1 if few else min(member.frame_count, localisers.MOST_IMAGES + 1))


def _requeue_disagreeing(generation: Generation, verdict: _Verdict) -> None:
    with generation.queue() as view:
        entries = {i: entry for i in verdict.instances if (entry := view.get(i))}
    if verdict.is_localiser:
        wrong = [i for i, entry in entries.items() if entry.state is State.INDEXED]
    else:
        wrong = [i for i, entry in entries.items() if entry.reason == LOCALISER_SERIES]
    generation.requeue(wrong)
    generation.prioritise(wrong)
    verdict.applied = True
