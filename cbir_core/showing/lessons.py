"""Picks the findings or studies from which a label's estimate is learnt, and remembers it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress, islice
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Features, spread
from cbir_core.features.descriptor import vectors
from cbir_core.index import Index
from cbir_core.index.library import Library
from cbir_core.pixels.framing import Box
from cbir_core.search.filters import Filter
from cbir_core.search.marked import SAME_ANATOMY
from cbir_core.showing.estimates import FromFindings, FromStudies, Lesson, Normals, estimate
from cbir_core.showing.kinship import broader_names, kinship
from cbir_core.showing.stacks import Kind, Stack, stacks_of
from cbir_core.text.reading import Lexicon

T = TypeVar("T")
Studies = NDArray[np.uint64]

_MOST_FINDINGS, _USUAL = 16, 64
"""So many findings teach, and so many slices of their series show what is usual around them."""
_FEWEST_STUDIES, _MOST_STUDIES, _SLICES_OF_A_STUDY = 5, 32, 16
_MOST_SERIES, _GLANCE = 16, 12
"""So many of a case's series are glanced at, by so many slices, for the one to look through."""
_REMEMBERED = 128
_lessons: WeakKeyDictionary[Index, OrderedDict[Hashable, Any]] = WeakKeyDictionary()
_lock = threading.Lock()


class SavedFinding(NamedTuple):
    id: str
    study: int


@dataclass(frozen=True)
class Known:
    """What a site has recorded."""

    findings: Mapping[frozenset[str], Sequence[SavedFinding]]
    """By their own labels. One without any has its study's."""
    labelled: Callable[[str], Studies]
    """Gives the studies that have a label, or a narrower one."""
    normal: Callable[[], Studies]


class _Teacher(NamedTuple):
    key: int
    """In the library."""
    study: int
    series: int
    weight: float


class Estimates:
    """Estimates where labels show, by what is known when it is made."""

    def __init__(
        self, index: Index, library: Library | None, known: Known, lexicon: Lexicon
    ) -> None:
        self._index, self._library, self._known, self._lexicon = index, library, known, lexicon
        self._labelled, self._teachers = cache(known.labelled), cache(self._find_teachers)
        self._from_studies, self._of_kind = cache(self._learn_studies), cache(self._count_images)
        self._normals = cache(self._learn_normals)

    def of(self, label: str, study: int, stacks: Sequence[Stack]) -> tuple[int, Box | None] | None:
        """Return the key of the image that is likeliest to show the label, and a box if sure.

        It is None where nothing is known of that label in series like these.
        """
        fits = []
        for stack in stacks[:_MOST_SERIES]:
            of_findings = self._from_findings(label, stack.partition, study)
            of_studies = self._from_studies(label, stack.partition, stack.kind)
            if (of_findings or of_studies) and len(glance := stack.sample(_GLANCE)):
                alike = {x: x.likeness(glance) for x in (of_findings, of_studies) if x}
                if lessons := [x for x in alike if alike[x] >= SAME_ANATOMY]:
                    fits.append(((lessons[0] is of_findings, alike[lessons[0]]), stack, lessons))
        if not fits:
            return None
        _, stack, lessons = max(fits, key=lambda fit: fit[0])
        keys, slices = stack.features
        if not keys:
            return None
        place, box = estimate(lessons, slices, self._index.method)
        # A radiograph has no slice to choose, so there only a box says anything.
        return (keys[place], box) if box or not stack.are_views else None

    def _from_findings(self, label: str, partition: str, study: int) -> Lesson | None:
        """A study's own findings never teach its estimate, which would give a hidden one away."""
        teachers = tuple(each for each in self._teachers(label, partition) if each.study != study)
        if not (teachers and (library := self._library)):
            return None

        counts = self._of_kind(partition, None)
        sizes = tuple(counts.get(each.study) for each in teachers)
        learn = partial(self._learn_findings, library, teachers)
        return _remembered(library.index, (teachers, sizes), learn)

    def _learn_findings(self, library: Library, teachers: Sequence[_Teacher]) -> Lesson | None:
        stacks = stacks_of(self._index, [each.study for each in teachers], Filter())
        findings, weights, own, usual = [], [], [], []
        for key, study, series, weight in teachers:
            finding, _ = library.index.features([key])
            keys = [
                k for each in stacks[study] if each.series == series for k in each.held.tolist()
            ]
            slices, held = self._index.features(keys)
            if len(finding) and len(slices):
                # Its own slice need not be indexed, and then the most like it stands in.
                keys, likeness = list(compress(keys, held)), vectors(slices) @ vectors(finding)[0]
                findings.append(finding)
                weights.append(weight)
                own.append(keys[likeness.argmax()])
                usual += [keys[n] for n in spread(len(keys), _USUAL // len(teachers))]
        slices, held = self._index.features(own + usual, with_spots=True)
        if not (own and held.all()):
            return None
        return FromFindings(np.vstack(findings), np.array(weights, np.float32), slices)

    def _find_teachers(self, label: str, partition: str) -> list[_Teacher]:
        """Return the findings that are most akin to the label, one for each study."""
        library, teachers = self._library, dict[int, _Teacher]()
        if library and partition in library.index.partitions:
            columns = library.index.partitions[partition].table.columns
            wanted = set(columns["study"].tolist())
            for weight, (finding, study) in self._akin(label):
                if study in wanted and (key := library.key_of(finding)) is not None:
                    for series in columns["series"][columns["key"] == key].tolist():
                        teachers[study] = _Teacher(key, study, series, weight)
                        wanted.remove(study)
                if len(teachers) == _MOST_FINDINGS:
                    break
        return list(teachers.values())

    def _akin(self, label: str) -> Iterator[tuple[float, SavedFinding]]:
        """Yields the findings of the label and its kin, the nearest kin first."""
        groups = []
        for labels, findings in self._known.findings.items():
            if labels:
                groups.append((max(kinship(label, x, self._lexicon) for x in labels), findings))
            else:
                studies = set(self._labelled(label).tolist())
                groups.append((0.9, [each for each in findings if each.study in studies]))
        for akin, findings in sorted(groups, key=lambda group: -group[0]):
            yield from ((akin**2, each) for each in findings if akin)

    def _learn_studies(self, label: str, partition: str, kind: Kind) -> Lesson | None:
        if not (normals := self._normals(partition, kind)):
            return None
        taken: dict[int, int] = {}
        for name in broader_names(label, self._lexicon):
            if len(taken) < _MOST_STUDIES // 2:
                taken |= self._sample(self._labelled(name), partition, kind)
        taken = dict(islice(taken.items(), _MOST_STUDIES))

        def learn() -> Lesson | None:
            slices = self._slices(list(taken), partition, kind)
            return FromStudies(slices, normals) if len(slices) >= _FEWEST_STUDIES else None

        return _remembered(self._index, (normals, *taken.items()), learn)

    def _learn_normals(self, partition: str, kind: Kind) -> Normals | None:
        taken = self._sample(self._known.normal(), partition, kind)

        def learn() -> Normals | None:
            slices = self._slices(list(taken), partition, kind)
            return Normals(self._index.method, slices) if len(slices) >= _FEWEST_STUDIES else None

        return _remembered(self._index, (partition, kind, *taken.items()), learn) if taken else None

    def _sample(self, studies: Studies, partition: str, kind: Kind) -> dict[int, int]:
        """Return a fair sample of those with images of that kind, and how many each has."""
        counts = self._of_kind(partition, kind) if len(studies) else {}
        # A study's number is a hash, so the lowest are a fair sample.
        fitting = (study for study in np.sort(studies).tolist() if study in counts)
        return {study: counts[study] for study in islice(fitting, _MOST_STUDIES)}

    def _count_images(self, partition: str, kind: Kind | None) -> dict[int, int]:
        columns = self._index.partitions[partition].table.columns
        studies = columns["study"]
        if kind:
            studies = studies[np.all([columns[k] == v for k, v in kind._asdict().items()], axis=0)]
        numbers, counts = np.unique(studies, return_counts=True)
        return dict(zip(numbers.tolist(), counts.tolist(), strict=True))

    def _slices(self, studies: list[int], partition: str, kind: Kind) -> list[Features]:
        """Return some slices of each study's longest series of that kind."""
        samples = []
        for stacks in stacks_of(self._index, studies, Filter()).values():
            fitting = [each for each in stacks if (each.partition, each.kind) == (partition, kind)]
            samples += [each.sample(_SLICES_OF_A_STUDY) for each in fitting[:1]]
        return [each for each in samples if len(each)]


def _remembered(index: Index, source: Hashable, learn: Callable[[], T]) -> T:
    """Return what was learnt from a source. A change makes another source, so none is outdated."""
    with _lock:
        lessons = _lessons.setdefault(index, OrderedDict())
        if source not in lessons:
            lessons[source] = learn()
            if len(lessons) > _REMEMBERED:
                lessons.popitem(last=False)
        lessons.move_to_end(source)
        lesson: T = lessons[source]
        return lesson
