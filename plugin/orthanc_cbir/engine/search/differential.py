"""Tallies what the nearest cases turned out to be, beside what chance would give."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import comb

from cbir_core.text.words import fold
from orthanc_cbir.engine.search.anatomies import Anatomy
from orthanc_cbir.engine.search.nearest import Case
from orthanc_cbir.engine.text.cases import CaseReader
from orthanc_cbir.engine.text.conclusions import Outcome

NORMAL_LABEL = "Reported normal"
_NORMAL = ""
"""Its key among the folded labels, none of which is empty."""
_RATE_STEP = 0.05
"""A rate is of studies that the caller may not read too. So it is rounded to this, is never under
half of it, and counts those beyond the tally only if they are at least `_FEWEST_OTHERS`."""
_FEWEST_OTHERS = 10
_BY_CHANCE = 0.01
"""How often any count of a tally may be called above chance when none is."""


@dataclass
class Diagnosis:
    label: str
    """Masked, as the closest case spells it."""
    cases: list[Case] = field(default_factory=list)
    """Closest first."""
    expected: float = 0.0
    is_above_chance: bool = False


@dataclass(frozen=True)
class Differential:
    diagnoses: list[Diagnosis]
    """The commonest first, and of equals the closest."""
    normal: Diagnosis | None
    cases: int
    undiagnosed: int

    @property
    def tiles(self) -> list[Diagnosis]:
        return [each for each in (*self.diagnoses, self.normal) if each]


def differential(
    nearest: Sequence[Case],
    reader: CaseReader,
    anatomies: Callable[[Sequence[Case]], Iterable[Anatomy]],
) -> Differential:
    """Tallies other patients' cases. A case counts once under each of its diagnoses."""
    cases = [case for case in nearest if not case.authorised.same_patient]
    cases.sort(key=lambda case: -(case.hit.similarity or 0))
    labels = {
        id(case): _keyed(reader.outcome(case.authorised.study, case.authorised.finding))
        for case in cases
    }
    tally: dict[str, Diagnosis] = {}
    for case in cases:
        for key, label in labels[id(case)].items():
            tally.setdefault(key, Diagnosis(label)).cases.append(case)
    for anatomy in anatomies(cases) if tally else ():
        known = [labels[id(case)] for case in anatomy.cases]
        if len(anatomy.others) >= _FEWEST_OTHERS:
            known += map(_keyed, anatomy.others)
        counts = Counter(key for each in known for key in each)
        for key, diagnosis in tally.items():
            diagnosis.expected += len(anatomy.cases) * rounded_rate(counts[key], len(known))
    for each in tally.values():
        chance = chance_of(len(each.cases), len(cases), each.expected / len(cases))
        each.is_above_chance = chance * len(tally) < _BY_CHANCE
    normal = tally.pop(_NORMAL, None)
    ordered = sorted(tally.values(), key=lambda each: -len(each.cases))
    return Differential(ordered, normal, len(cases), sum(not each for each in labels.values()))


def rounded_rate(count: int, total: int) -> float:
    return max(round(count / total / _RATE_STEP), 0.5) * _RATE_STEP


def chance_of(count: int, cases: int, rate: float) -> float:
    """Return how likely `count` or more of so many cases are to have a label of that rate."""
    return sum(
        comb(cases, n) * rate**n * max(1 - rate, 0) ** (cases - n) for n in range(count, cases + 1)
    )


def _keyed(outcome: Outcome) -> dict[str, str]:
    if outcome.is_normal:
        return {_NORMAL: NORMAL_LABEL}
    return {key: label for label in outcome.labels if (key := fold(label))}
