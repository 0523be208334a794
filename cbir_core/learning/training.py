"""Fitting a model to labelled studies, and finding out on held-out patients whether it helps."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from cbir_core.arrays import Floats, Mask, Positions, spread
from cbir_core.features.descriptor import unit
from cbir_core.learning.balance import CaseLabels, balanced
from cbir_core.learning.choice import choose
from cbir_core.learning.model import (
    BALANCED_WEIGHT,
    LEARNT_WEIGHT,
    LabelModel,
    distances,
    label_number,
)

LEAST_PATIENTS, LEAST_STUDIES = 4, 18
_LABEL_PATIENTS, _LABEL_STUDIES = 2, 6
"""A rarer label is searched, but not learnt."""
MOST_LABELS = 200
_FOLDS, _FEW_PATIENTS, _MOST_SPLITS = 3, 18, 10
_COMPONENTS, _PROTOTYPES = 256, 128
_STRENGTH = 10.0
_MOST_VALIDATED = 1500
_LEAST_GAIN = 0.02
_RAMP = 0.15
_LANDMARKS, _SLACK = 1024, 1.2
_PAGE = 10


@dataclass(frozen=True)
class TrainingSet:
    """A few images of each labelled study of one partition."""

    vectors: Floats
    studies: Positions
    """For each image, its study's place in the two below."""
    labels: Sequence[Sequence[str]]
    patients: Sequence[str]
    mean: Floats
    """Of the whole partition."""
    unlabelled: Floats
    """A sample of its other images."""
    read: Set[int] = frozenset()
    """The places of the studies whose labels were read from reports."""


@dataclass(frozen=True)
class RetrievalScores:
    precision_at_10: float
    mean_average_precision: float
    right_label_absent: float
    """The share of queries whose first ten lack their label."""


@dataclass(frozen=True)
class TrainingResult:
    studies: int
    patients: int
    labels: int
    """Those in the model or, without one, those common enough to learn."""
    conclusion: str
    before: RetrievalScores | None = None
    after: RetrievalScores | None = None
    """Ranked by the model. This decides whether it is kept."""
    balanced: RetrievalScores | None = None
    model: LabelModel | None = None
    """None unless it showed a gain."""


def learn(training_set: TrainingSet) -> TrainingResult:
    """Validates on held-out patients, and fits a model to all studies if that shows a gain."""
    names, patients = np.unique(training_set.patients, return_inverse=True)
    classes = _common_labels(training_set)
    sizes = len(training_set.labels), len(names), len(classes)
    if len(classes) < 2 or len(names) < LEAST_PATIENTS or len(patients) < LEAST_STUDIES:
        needs = f"{LEAST_STUDIES} studies of {LEAST_PATIENTS} patients, and two common labels"
        return TrainingResult(*sizes, f"Too few labels: learning needs {needs}")
    has = np.zeros((len(training_set.labels), len(classes)), np.bool_)
    for study, labels in enumerate(training_set.labels):
        has[study, [classes[label] for label in labels if label in classes]] = True

    trials = [
        _validate(training_set, list(classes), has, patients, np.isin(patients, out))
        for out in _splits(len(names))
    ]
    asked, sought, before, after, merged = map(np.concatenate, zip(*trials, strict=True))
    if len(np.unique(asked)) < _LABEL_STUDIES:
        return TrainingResult(*sizes, "Too few held-out patients share a label")
    looks, learnt, both = (
        RetrievalScores(*each.mean(axis=0).tolist()) for each in (before, after, merged)
    )
    precision, gains, _ = (after - before).T
    # One patient's studies with one label are much alike, so the gain must also hold among those.
    alike = patients[asked] * has.shape[1] + sought
    needed = _LEAST_GAIN, 3 * _standard_error(gains, asked), _standard_error(gains, alike)
    if gains.mean() < max(needed) or precision.mean() < 0:
        return TrainingResult(*sizes, "No clear gain on held-out patients", looks, learnt, both)
    model = _fit(training_set, has, patients, np.ones(len(has), np.bool_))
    numbers = np.array(list(map(label_number, classes)), np.uint64)
    model = replace(model, labels=numbers[model.labels], incidental=numbers[model.incidental])
    sizes = *sizes[:2], len(model.labels)
    return TrainingResult(*sizes, "A gain on held-out patients", looks, learnt, both, model)


def _standard_error(values: NDArray[np.floating], groups: Positions) -> float:
    """The standard error of the mean, where only values of different groups are independent."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(np.sum(sums**2)) / len(values))


def _common_labels(training_set: TrainingSet) -> Mapping[str, int]:
    pairs = zip(training_set.patients, training_set.labels, strict=True)
    seen = {(label, patient) for patient, labels in pairs for label in labels}
    patients = Counter(label for label, _ in seen)
    studies = Counter(label for labels in training_set.labels for label in labels)
    # A label that every study has, such as "reviewed", tells no two cases apart.
    common = [
        label
        for label, count in studies.most_common()
        if _LABEL_STUDIES <= count < len(training_set.labels) and patients[label] >= _LABEL_PATIENTS
    ]
    return {label: number for number, label in enumerate(common[:MOST_LABELS])}


def _splits(patients: int) -> list[Positions]:
    """Who is held out in each trial. They search among themselves, so they are two at least."""
    random = np.random.default_rng(0)
    if patients >= _FEW_PATIENTS:
        return np.array_split(random.permutation(patients), _FOLDS)
    groups = list(combinations(range(patients), max(patients // _FOLDS, 2)))
    return list(random.permutation(groups)[:_MOST_SPLITS])


def _validate(
    training_set: TrainingSet,
    classes: Sequence[str],
    has: Mask,
    patients: Positions,
    held_out: Mask,
) -> tuple[Positions, Positions, NDArray[np.floating], NDArray[np.floating], NDArray[np.floating]]:
    """The held-out studies, the label that each seeks, and its scores by looks, model and both.

    A study seeks its most telling label: nearly any two may share one of their several.
    """
    model = _fit(training_set, has, patients, ~held_out)
    studies, firsts, counts = np.unique(training_set.studies, return_index=True, return_counts=True)
    learnt_labels = model.labels.astype(np.int64)
    telling = has[:, learnt_labels] * model.strengths / (1 + has[:, learnt_labels].mean(axis=0))
    chosen = np.flatnonzero(held_out[studies] & telling[studies].any(axis=1))[:_MOST_VALIDATED]
    studies, vectors = studies[chosen], training_set.vectors[(firsts + counts // 2)[chosen]]
    others = patients[studies, None] != patients[studies]
    sought = learnt_labels[telling[studies].argmax(axis=1)]
    right = has[studies][:, sought].T & others
    asked = right.any(axis=1)

    def ranked(scores: Floats) -> Positions:
        return np.argsort(-np.where(others, scores, -np.inf)[asked], axis=1, kind="stable")

    def quality(order: Positions) -> NDArray[np.floating]:
        found = np.take_along_axis(right[asked], order, axis=1)
        precision = found.cumsum(axis=1) / np.arange(1, len(studies) + 1)
        averages = (precision * found).sum(axis=1) / found.sum(axis=1)
        hits = found[:, :_PAGE].sum(axis=1)
        return np.stack([hits / _PAGE, averages, hits == 0], axis=1)

    centred, label_probabilities = (
        unit(vectors - training_set.mean),
        model.label_probabilities(vectors),
    )
    visual = centred @ centred.T
    agreement = (label_probabilities * model.applies_to(vectors)[:, None]) @ label_probabilities.T
    looks, learnt, merged = (
        ranked(visual + weight * agreement) for weight in (0, LEARNT_WEIGHT, BALANCED_WEIGHT)
    )
    incidental = {classes[label] for label in model.incidental.tolist()}
    labels_of = [
        CaseLabels(
            n,
            set(training_set.labels[study]) - (incidental if study in training_set.read else set()),
        )
        for n, study in enumerate(studies.tolist())
    ]
    # Only the first page is merged. The ranks below it weigh little in any score.
    for plain, row, count in zip(looks, merged, others[asked].sum(axis=1), strict=True):
        page = list(islice(balanced(plain[:count], row, labels_of.__getitem__), _PAGE))
        row[:] = np.concatenate([page, row[~np.isin(row, page)]])
    return studies[asked], sought[asked], quality(looks), quality(learnt), quality(merged)


def _fit(
    training_set: TrainingSet, has: Mask, patients: Positions, in_training: Mask
) -> LabelModel:
    """Fits a model to the studies `in_training`. Its labels are columns of `has`."""
    rows = in_training[training_set.studies]
    points, studies = (
        unit(training_set.vectors[rows] - training_set.mean),
        training_set.studies[rows],
    )
    centre = points.mean(axis=0)
    axes = _principal_axes(points - centre)
    axes /= np.sqrt(np.sum(np.var(points @ axes, axis=0)) + 1e-12)
    reduced = (points - centre) @ axes
    each, places, counts = np.unique(studies, return_inverse=True, return_counts=True)
    means = np.zeros((len(each), reduced.shape[1]), np.float32)
    np.add.at(means, places, reduced / counts[places, None])
    choice = choose(means, has[each], patients[each])

    # A study counts once, however many images it has.
    shares, (rivals, *others) = 1 / counts[places], choice.groups
    said = ~(choice.unsaid & np.isin(each, list(training_set.read)))[places]
    fitted = [_regress(reduced[said], has[:, rivals][studies[said]], shares[said])]
    fitted += [_regress(reduced, has[:, group][studies], shares) for group in others]
    table = np.hstack([*(group[:, :-1] for group in fitted), *(group[:, -1:] for group in fitted)])
    weights, numbers = axes @ table[:-1], np.arange(len(fitted))
    prototypes, ramp = _prototypes(points, patients[studies])
    landmarks, radii = _landmarks(training_set.vectors[rows], patients[studies])
    return LabelModel(
        mean=training_set.mean,
        weights=weights,
        biases=table[-1] - centre @ weights,
        groups=np.concatenate([np.repeat(numbers, list(map(len, choice.groups))), numbers]),
        strengths=choice.strengths,
        prototypes=prototypes,
        ramp=ramp,
        labels=np.array(choice.labels, np.uint64),
        incidental=choice.incidental.astype(np.uint64),
        landmarks=landmarks,
        radii=radii,
        unlabelled=training_set.unlabelled[spread(len(training_set.unlabelled), _LANDMARKS)],
    )


def _regress(points: Floats, has: Mask, shares: NDArray[np.floating]) -> Floats:
    """Weights with biases in the last row, for each of one group's labels and then for none."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    has = np.column_stack([has, ~has.any(axis=1)])
    images, classes = np.nonzero(has)
    table = np.zeros((points.shape[1] + 1, has.shape[1]), np.float32)
    table[-1] = -30
    if len(present := np.unique(classes)) > 1:
        regression = LogisticRegression(C=_STRENGTH, max_iter=200)
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            regression.fit(points[images], classes, (shares / has.sum(axis=1))[images])
        # Of two classes, scikit-learn gives the second's logit against 0 for the first.
        table[-1, present] = 0
        learnt = present[-len(regression.coef_) :]
        table[:, learnt] = np.vstack([regression.coef_.T, regression.intercept_])
    return table


def _principal_axes(centred: Floats) -> Floats:
    """(values, components), from the smaller of the two products: the work grows as its cube."""
    from scipy.linalg import eigh

    is_wide = len(centred) < centred.shape[1]
    product = centred @ centred.T if is_wide else centred.T @ centred
    leading = max(len(product) - _COMPONENTS, 0), len(product) - 1
    variances, vectors = eigh(product, subset_by_index=leading)
    if not is_wide:
        return np.asarray(vectors, np.float32)
    # A direction in which no two points differ is left as zeros.
    lengths = np.where(variances > 1e-5 * variances[-1] + 1e-12, variances, np.inf) ** 0.5
    return np.asarray(centred.T @ vectors / lengths, np.float32)


def _landmarks(vectors: Floats, patients: Positions) -> tuple[Floats, Floats]:
    """An even sample of the images, each with a radius that just reaches another patient's."""
    chosen = spread(len(vectors), _LANDMARKS)
    landmarks, patients = vectors[chosen], patients[chosen]
    apart = np.where(patients[:, None] != patients, distances(landmarks, landmarks), np.inf)
    nearest = apart.min(axis=1)
    # An outlier must not vouch for all the empty space around it.
    usual, most = np.percentile(nearest, [50, 98], method="lower")
    return landmarks, np.minimum(_SLACK * np.maximum(nearest, usual), most).astype(np.float32)


def _prototypes(points: Floats, patients: Positions) -> tuple[Floats, Floats]:
    """Prototypes, and a ramp that nearly all labelled images pass without their own patient's."""
    chosen, nearest = [0], points @ points[0]
    # Each next prototype is the image least like those so far, so that every kind has one.
    while len(chosen) < min(_PROTOTYPES, len(points)):
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, points @ points[chosen[-1]])
    cosines = np.where(patients[:, None] != patients[chosen], points @ points[chosen].T, -1)
    usual = np.percentile(cosines.max(axis=1), 2)
    return points[chosen], np.array([usual - _RAMP, usual], np.float32)
