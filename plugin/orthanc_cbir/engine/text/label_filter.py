"""Which labels meet `Filter.Labels`."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cbir_core.text.words import fold


@dataclass(frozen=True)
class LabelCondition:
    """One entry of the filter, which any of its alternatives meets. All are folded."""

    exact: frozenset[str]
    """With the entry as a whole, since a label may itself hold `\\`, `*` or `?`."""
    patterns: tuple[str, ...]
    """The alternatives that have wild cards, spelled for `fnmatch` and SQLite's `GLOB`."""

    @classmethod
    def of(cls, entry: str) -> "LabelCondition":
        alternatives = [each.strip() for each in fold(entry).split("\\") if each.strip()]
        patterns = (each.replace("[", "[[]") for each in alternatives if {"*", "?"} & set(each))
        return cls(frozenset([fold(entry), *alternatives]), tuple(patterns))

    def is_met(self, masked_labels: Iterable[str]) -> bool:
        return any(
            label in self.exact or any(fnmatchcase(label, pattern) for pattern in self.patterns)
            for label in map(fold, masked_labels)
        )
