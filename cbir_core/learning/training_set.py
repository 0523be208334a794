"""Draws a partition's training set from its stored features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbir_core.arrays import Positions, spread
from cbir_core.index import Index, Partition
from cbir_core.index.fitting import sample_by_series
from cbir_core.index.library import Library
from cbir_core.index.table import DELETED
from cbir_core.learning.training import TrainingSet
from cbir_core.search.filters import StudySet

MOST_STUDIES = 10_000
_MOST_IMAGES = 30_000
_IMAGES_PER_STUDY = 16


@dataclass(frozen=True)
class LabelledStudy:
    study: int
    patient: str
    labels: Sequence[str]
    is_read: bool = False
    """Whether the labels were read from its reports, and not recorded by a person."""


def only_indexed(index: Index, labelled: Sequence[LabelledStudy]) -> list[LabelledStudy]:
    """The studies of which the index holds an image."""
    wanted, held = StudySet(each.study for each in labelled), set[int]()
    for partition in index.partitions.values():
        studies = partition.table.columns["study"]
        held.update(np.unique(studies[wanted.rows(studies)]).tolist())
    return [each for each in labelled if each.study in held]


def training_set_of(
    index: Index, partition: Partition, labelled: Iterable[LabelledStudy]
) -> TrainingSet | None:
    """A few images of each of these studies. None if the partition holds none of them."""
    by_number = {each.study: each for each in labelled}
    columns = partition.table.columns
    rows = StudySet(by_number).rows(columns["study"])
    found = columns["study"][rows]  # read once, since a deletion changes it in place
    rows, found = rows[found != DELETED], found[found != DELETED]
    rows = rows[np.argsort(found, kind="stable")]
    numbers, starts, counts = np.unique(np.sort(found), return_index=True, return_counts=True)
    # Or ten years of reports would crowd out the few studies that people have labelled.
    is_read = [by_number[number].is_read for number in numbers.tolist()]
    kept = np.argsort(is_read, kind="stable")[:MOST_STUDIES]
    studies = [by_number[number] for number in numbers[kept].tolist()]
    if not studies:
        return None
    most = min(_IMAGES_PER_STUDY, _MOST_IMAGES // len(studies))
    chosen = [starts[n] + spread(counts[n], most) for n in kept]
    return _training_set(
        index,
        partition,
        columns["key"][rows[np.concatenate(chosen)]],
        np.repeat(np.arange(len(studies)), list(map(len, chosen))),
        studies,
        labelled_keys=columns["key"][rows],
    )


def training_set_of_findings(
    library: Library, partition: Partition, labelled: Mapping[str, LabelledStudy]
) -> TrainingSet | None:
    """Each finding stands for a study. `labelled` gives the patient and the labels of some."""
    held = set(partition.table.columns["key"].tolist())
    keyed = ((library.key_of(finding), case) for finding, case in labelled.items())
    cases = {key: case for key, case in keyed if key is not None and key in held}
    if not cases:
        return None
    keys = np.array(sorted(cases))
    is_read = np.array([cases[key].is_read for key in keys.tolist()])
    recorded, read = keys[~is_read], keys[is_read]
    recorded = recorded[spread(len(recorded), MOST_STUDIES)]
    chosen = np.concatenate([recorded, read[spread(len(read), MOST_STUDIES - len(recorded))]])
    places, about = np.arange(len(chosen)), [cases[key] for key in chosen.tolist()]
    return _training_set(library.index, partition, chosen, places, about, labelled_keys=keys)


def _training_set(
    index: Index,
    partition: Partition,
    keys: Positions,
    places: Positions,
    cases: Sequence[LabelledStudy],
    labelled_keys: Positions,
) -> TrainingSet:
    """`places` gives for each key its place in `cases`."""
    features, held = index.features(keys.tolist())
    sample = sample_by_series(partition)[0]
    sampled, still_held = index.features(sample.tolist())
    typical = index.method.vectors(sampled)
    return TrainingSet(
        index.method.vectors(features),
        places[held],
        [case.labels for case in cases],
        [case.patient for case in cases],
        typical.mean(axis=0),
        typical[~np.isin(sample[still_held], labelled_keys)],
        {place for place, case in enumerate(cases) if case.is_read},
    )
