"""Which labels meet `Filter.Labels`."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cbir_core.text.reading import Lexicon, labels_named
from cbir_core.text.words import fold


@dataclass(frozen=True)
class LabelCondition:
    """One entry of the filter, which any of its alternatives meets. All are folded."""

    exact: frozenset[str]
    """With the entry as a whole, since a label may itself hold `\\`, `*` or `?`."""
    patterns: tuple[str, ...]
    """The alternatives that have wild cards, spelled for `fnmatch` and SQLite's `GLOB`."""

    @classmethod
    def of(cls, entry: str, lexicon: Lexicon | None = None) -> "LabelCondition":
        """Read an entry. A synonym or another spelling also asks for the lexicon's label."""
        alternatives = [each.strip() for each in fold(entry).split("\\") if each.strip()]
        patterns = (each.replace("[", "[[]") for each in alternatives if {"*", "?"} & set(each))
        names = (each for each in alternatives if not {"*", "?"} & set(each))
        labels = (x for each in names for x in labels_named(each, lexicon or Lexicon.shipped()))
        return cls(frozenset([fold(entry), *alternatives, *map(fold, labels)]), tuple(patterns))

    def is_met(self, masked_labels: Iterable[str]) -> bool:
        return any(
            label in self.exact or any(fnmatchcase(label, pattern) for pattern in self.patterns)
            for label in map(fold, masked_labels)
        )
