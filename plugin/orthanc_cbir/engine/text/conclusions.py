"""What a study turned out to be: what its reports conclude, or that it is normal."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cbir_core.text.masking import Masker
from cbir_core.text.reading import Lexicon, Reading, read
from cbir_core.text.words import distinct
from orthanc_cbir.engine.records.case import Case


class Outcome(NamedTuple):
    """What a case counts as in a tally."""

    labels: Sequence[str] = ()
    """Masked. Those that people recorded or, where there is none, what its reports conclude."""
    is_normal: bool = False


@dataclass(frozen=True)
class Reported:
    """What a program read in a study's reports in force. The labels are masked."""

    labels: Sequence[str] = ()
    """Their codes' meanings and all that they affirm, with the excluded ones."""
    conclusions: Sequence[str] = ()
    """The most specific terms of what they conclude."""
    says_normal: bool = False
    """Whether each of them does, and none has a code for anything else."""

    @classmethod
    def of(
        cls, case: Case, mask: Masker, lexicon: Lexicon, reading_of: Callable[[str], Reading]
    ) -> "Reported":
        """Reads the reports, not the note. `reading_of` must mask, or Mr Cyst would have one."""
        meanings = [mask.label(code.meaning or code.code) for code in case.codes]
        meanings = [label for label in meanings if any(map(str.isalnum, label))]
        readings = list(map(reading_of, case.report_texts))
        coded = abnormal(meanings, lexicon)
        concluded = [*(name for each in readings for name in each.conclusions), *coded]
        says_normal = bool(readings or meanings) and all(each.is_normal for each in readings)
        return cls(
            distinct([*meanings, *(name for each in readings for name in each.findings)]),
            most_specific(concluded, lexicon),
            says_normal and not concluded,
        )

    def is_normal(self, recorded: Iterable[str], lexicon: Lexicon) -> bool:
        """Whether the study is normal, given the labels that people put on it and its findings."""
        return self.says_normal and not abnormal(recorded, lexicon)


def abnormal(labels: Iterable[str], lexicon: Lexicon) -> list[str]:
    """Return the labels that say something other than that the study is normal."""
    return [label for label in labels if not read(label, lexicon).is_normal]


def most_specific(labels: Iterable[str], lexicon: Lexicon) -> list[str]:
    """Return each label once, less those that are broader terms for another."""
    return lexicon.narrowest(distinct(labels))
