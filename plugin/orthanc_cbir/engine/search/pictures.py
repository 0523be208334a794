"""Gives each case a picture for a reason: a finding, a key image, an estimate or an overview."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from cbir_core.index import number_of
from cbir_core.index.records import ImageRecord
from cbir_core.pixels.framing import Box
from cbir_core.search import Filter
from cbir_core.showing.kinship import is_kind_of, terms_of
from cbir_core.showing.lessons import Estimates
from cbir_core.showing.overview import overview
from cbir_core.showing.stacks import Stack, stacks_of
from cbir_core.text.reading import Lexicon
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.rules import EXCLUDED
from orthanc_cbir.engine.orthanc.resources import Instance, Series, Study
from orthanc_cbir.engine.records.finding_source import Finding, may_read
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.label_filter import LabelCondition

_TRIES = 3
"""Of a series' slices, so many are offered before the next series is."""
_MOST_ESTIMATED = 4


class Shows(enum.StrEnum):
    MATCH = "Match"
    FINDING = "Finding"
    KEY_IMAGE = "KeyImage"
    ESTIMATE = "Estimate"
    OVERVIEW = "Overview"


@dataclass(frozen=True)
class Picture:
    """A frame that Orthanc has confirmed to the caller, and why it is shown."""

    shows: Shows
    instance: Instance
    series: Series
    frame: int
    region: Box | None = None
    size_mm: tuple[float, float] | None = None
    """The region's width and height."""
    labels: tuple[str, ...] = ()
    """What it is of: masked, and the most fitting first."""
    finding: Finding | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Wish:
    """What a picture should show, if its case has several things to show."""

    text: str = ""
    labels: Sequence[str] = ()
    """As in a filter."""
    only: str | None = None
    """The label that it will stand under. A picture of something else would mislead there."""
    finding: str | None = None
    """The one that matched."""


@dataclass(frozen=True)
class Scope:
    """The images from which one case's picture may be chosen."""

    study: Study
    stacks: Sequence[Stack] | None
    """The most fitting first. None admits any image, and offers no estimate or overview."""
    instance: str | None = None


class PictureChooser:
    """Serves one request. It offers pictures lazily, so that Orthanc is asked about few."""

    def __init__(
        self, generation: Generation, estimates: Estimates, reader: CaseReader, lexicon: Lexicon
    ) -> None:
        self._generation, self._reader, self._lexicon = generation, reader, lexicon
        self._estimates = estimates
        self._estimated: dict[object, tuple[int, Box | None] | None] = {}
        self._caller, self._findings = reader.access.caller, reader.access.records.findings

    def stacks(self, studies: Iterable[Study], wanted: Filter) -> dict[int, list[Stack]]:
        numbers = [number_of(study.id) for study in studies]
        return stacks_of(self._generation.index, numbers, wanted, self._place)

    def pointed_out(self, scope: Scope, wish: Wish) -> Iterator[Picture]:
        """Yields the findings and then the key images, of each the most fitting first."""
        return chain(self._marked(scope, wish), self._key_images(scope, wish))

    def to_ask_with(self, studies: Sequence[Study], series: str | None) -> Iterator[Picture]:
        """Yields what is pointed out in these studies, or in one series of them.

        A lone picture of another modality, such as a screen capture, cannot stand for its study.
        """
        for study in studies:
            if self._findings.of_study(study.id) or self._reader.key_images(study):
                stacks = self.stacks([study], Filter()).get(number_of(study.id), [])
                if series:
                    stacks = [each for each in stacks if each.series == number_of(series, 4)]
                main = [s for s in stacks if s.partition == stacks[0].partition or not s.are_views]
                marked = set()
                for each in self.pointed_out(Scope(study, main), Wish()):
                    if each.finding or (each.instance.id, each.frame) not in marked:
                        marked.add((each.instance.id, each.frame))
                        yield each

    def _marked(self, scope: Scope, wish: Wish) -> Iterator[Picture]:
        mask = self._reader.masker(scope.study)
        found = self._findings.of_study(scope.study.id)
        labelled = [(each, list(map(mask.label, each.labels))) for each in found]
        # An outlined lesion has a finding on many slices, and shows best on the largest.
        labelled.sort(key=lambda pair: -pair[0].region.width * pair[0].region.height)
        misfits = {each.id: self._misfit(scope, wish, x, mask(each.text)) for each, x in labelled}
        labelled.sort(key=lambda pair: (pair[0].id != wish.finding, misfits[pair[0].id][1]))
        labelled.sort(key=lambda pair: misfits[pair[0].id][0])
        for finding, labels in labelled:
            if not (self._may_stand(wish, labels) and may_read(self._caller, finding)):
                continue
            picture = self._confirmed(scope, Shows.FINDING, finding.instance, finding.frame)
            if picture and self._findings.get(finding.id):
                picture = replace(picture, labels=self._ordered(scope, wish, labels))
                yield replace(
                    picture, region=finding.region, size_mm=finding.size_mm, finding=finding
                )

    def estimates(self, scope: Scope, wish: Wish) -> Iterator[Picture]:
        """Yields where each of the case's labels is likely to show, the most fitting first."""
        labels = self._ordered(scope, wish, self._reader.outcome(scope.study, None).labels)
        wanted = [label for label in labels if self._misfit(scope, wish, [label])[0]]
        for label in [wish.only] if wish.only else (wanted or labels)[:_MOST_ESTIMATED]:
            found = self._estimate(label, scope)
            if found and (picture := self._indexed(scope, Shows.ESTIMATE, *found)):
                yield replace(picture, labels=(label,))

    def _estimate(self, label: str, scope: Scope) -> tuple[int, Box | None] | None:
        """Made once, since `Caller.together` may have a picture chosen twice."""
        study, stacks = number_of(scope.study.id), scope.stacks or ()
        if (key := (label, study, *(s.held.tobytes() for s in stacks))) not in self._estimated:
            self._estimated[key] = self._estimates.of(label, study, stacks)
        return self._estimated[key]

    def overviews(self, scope: Scope) -> Iterator[Picture]:
        for stack in scope.stacks or ():
            keys, slices = stack.features
            for place in overview(slices, stack.index.method)[:_TRIES]:
                if picture := self._indexed(scope, Shows.OVERVIEW, keys[place]):
                    yield picture

    def _key_images(self, scope: Scope, wish: Wish) -> Iterator[Picture]:
        flagged = self._reader.key_images(scope.study)
        for each in sorted(flagged, key=lambda each: self._misfit(scope, wish, each.labels)[0]):
            picture = self._confirmed(scope, Shows.KEY_IMAGE, each.instance, each.frame)
            if picture and self._may_stand(wish, each.labels):
                yield replace(picture, labels=self._ordered(scope, wish, each.labels))

    def _ordered(self, scope: Scope, wish: Wish, labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(labels, key=lambda label: self._misfit(scope, wish, [label])))

    def _misfit(
        self, scope: Scope, wish: Wish, labels: Sequence[str], text: str = ""
    ) -> tuple[int, int]:
        """Sorts first what fits the wish, and then what fits the case's own diagnosis."""
        lexicon, own = self._lexicon, self._reader.outcome(scope.study, None).labels
        terms = frozenset().union(*(terms_of(each, lexicon) for each in (*labels, text)))

        def shared(wanted: Iterable[str]) -> int:
            return sum(len(terms & terms_of(each, lexicon)) for each in wanted)

        met = sum(LabelCondition.of(each, lexicon).is_met(labels) for each in wish.labels)
        wanted = [wish.only] if wish.only else [wish.text, *wish.labels]
        return -met - shared(wanted), -shared(own[:1])

    def _may_stand(self, wish: Wish, labels: Sequence[str]) -> bool:
        only = wish.only
        return not (only and labels) or any(is_kind_of(x, only, self._lexicon) for x in labels)

    def _place(self, record: ImageRecord) -> int:
        entry = self._generation.entry(record.instance)
        return entry.number if entry else 0

    def _indexed(
        self, scope: Scope, shows: Shows, key: int, box: Box | None = None
    ) -> Picture | None:
        """The picture of an indexed image, if Orthanc still holds it as it was described."""
        record = self._generation.index.record(key)
        entry = record and self._generation.entry(record.instance)
        picture = record and self._confirmed(scope, shows, record.instance, record.frame)
        if not (record and entry and picture) or picture.instance.version != entry.version:
            return None
        region = record.shown.framing.to_stored(box) if box else None
        return replace(picture, region=region, size_mm=size_of(region, record.shown.size_mm))

    def _confirmed(self, scope: Scope, shows: Shows, instance: str, frame: int) -> Picture | None:
        """The picture, if it is in scope and the caller may read it. It need not be indexed."""
        if scope.instance not in (None, instance) or not (
            stored := self._caller.instance(instance)
        ):
            return None
        series, entry = self._caller.require_series(stored.series), self._generation.entry(instance)
        if series.study != scope.study.id or (entry and entry.reason == EXCLUDED):
            return None
        if scope.stacks is not None:
            fitting = [each for each in scope.stacks if each.series == number_of(series.id, 4)]
            keys = dict(zip(entry.frames, entry.keys, strict=True)) if entry else {}
            if not any(frame not in keys or keys[frame] in each.held for each in fitting):
                return None
        return Picture(shows, stored, series, frame)


def size_of(box: Box | None, picture: tuple[float, float] | None) -> tuple[float, float] | None:
    return (box.width * picture[0], box.height * picture[1]) if box and picture else None
