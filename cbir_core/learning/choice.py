"""Chooses the labels that the pictures show, and finds those that exclude each other."""

from dataclasses import dataclass

import numpy as np

from cbir_core.arrays import Floats, Mask, Positions

_FOLDS, _RIDGE = 5, 0.5
_ERRORS = 2.5
"""By how many standard errors a label must be told apart better than by chance."""
_FAINT, _TRIES = 0.5, 10
_LEAST_SKILL = 0.05
_OVERLAP = 0.25
"""Rivals share at most this part of the studies that chance gives, as reports can be misread."""


@dataclass(frozen=True)
class Choice:
    """Labels, by their columns in the table that they were chosen from."""

    groups: list[list[int]]
    """Each is learnt on its own. The first holds rivals, and each other one label."""
    strengths: Floats
    """How much each label of the groups counts, in their order. The greatest is 1."""
    incidental: Positions
    """Those left out with enough patients to be sure that the pictures hardly show them."""
    unsaid: Mask
    """The studies that have none of the rivals, if they are few and look like those that have.

    A report that hedges or is silent does not deny.
    """

    @property
    def labels(self) -> list[int]:
        return [label for group in self.groups for label in group]


def choose(points: Floats, has: Mask, patients: Positions) -> Choice:
    """Each study has a row in all three. Where none has two labels, all are rivals and count 1."""
    skills, errors = _skills(points, has, patients)
    best_first = np.argsort(-skills / errors, kind="stable").tolist()
    shares = has.mean(axis=0)
    information = -shares * np.log(shares + 1e-9) * np.maximum(skills, 0) ** 2
    # The best label may be a broad one, such as "tumour", and the kinds tell more.
    tries = (_rivals(has, best_first, first) for first in best_first[:_TRIES])
    rivals = max(tries, key=lambda group: information[group].sum())
    others = sorted(set(best_first) - set(rivals))
    shown = [label for label in others if skills[label] > _ERRORS * errors[label]]
    groups = [rivals, *([label] for label in shown)]
    strengths = np.repeat(
        [_strength(skills[group].max(), has[:, group]) for group in groups], list(map(len, groups))
    )
    faint = np.flatnonzero(skills + errors < _FAINT)
    incidental = np.setdiff1d(faint, rivals + shown)
    unsaid = np.count_nonzero(has[:, rivals], axis=1) == 0
    [skill], [error] = _skills(points, unsaid[:, None], patients)
    unsaid &= unsaid.mean() < 0.5 and skill < _ERRORS * error
    return Choice(groups, (strengths / strengths.max()).astype(np.float32), incidental, unsaid)


def _skills(points: Floats, has: Mask, patients: Positions) -> tuple[Floats, Floats]:
    """How well each label is told apart in held-out patients, and the standard error of that.

    The skill is twice the area under the ROC curve, less one: 0 by chance, and 1 at best.
    """
    from scipy.stats import rankdata

    numbers = np.unique(patients, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    guesses = np.zeros(has.shape)
    for fold in np.unique(folds):
        if (known := folds != fold).any():
            seen = points[known] - (centre := points[known].mean(axis=0))
            scatter = seen.T @ seen + _RIDGE * len(seen) ** 0.5 * np.eye(seen.shape[1])
            guesses[~known] = (points[~known] - centre) @ np.linalg.solve(
                scatter, seen.T @ has[known]
            )
    ranks = rankdata(guesses, axis=0) - (len(has) + 1) / 2
    pairs = np.maximum(has.sum(axis=0) * (~has).sum(axis=0), 1)
    # One patient's studies are much alike, so the error goes by patients.
    variances = [
        sum(_concentration(numbers[side]) for side in (column, ~column)) / 3 for column in has.T
    ]
    return 2 * (ranks * has).sum(axis=0) / pairs, np.sqrt(variances)


def _concentration(patients: Positions) -> float:
    """One over the number of patients, if each has as many studies, and more if not."""
    return float(np.sum((np.bincount(patients) / len(patients)) ** 2)) if len(patients) else 1.0


def _rivals(has: Mask, best_first: list[int], first: int) -> list[int]:
    """The first label, and each next one that studies have instead of those so far."""
    rivals, taken = [first], has[:, first].copy()
    for label in best_first:
        if (
            label != first
            and taken[has[:, label]].sum() <= _OVERLAP * taken.mean() * has[:, label].sum()
        ):
            rivals.append(label)
            taken |= has[:, label]
    return sorted(rivals)


def _strength(skill: float, has: Mask) -> float:
    """A group counts by how well it is shown, and less if nearly all studies agree on it."""
    differ = 1 - float(np.sum(has.mean(axis=0) ** 2))
    return max(skill, _LEAST_SKILL) ** 2 * float(np.clip(2 * differ, _LEAST_SKILL, 1))
