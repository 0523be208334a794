"""Small numbers for the coded strings that filters match: modality, body part and sex."""

import fnmatch
import re
from collections.abc import Iterable

from cbir_core.index.store import Transaction

TABLE = "vocabulary"
_MAX_TERMS = 0xFFFF


class Vocabulary:
    def __init__(self, transaction: Transaction) -> None:
        self._numbers = {
            term.decode(): int.from_bytes(number) for term, number in transaction.scan(TABLE)
        }

    def number(self, transaction: Transaction, term: str) -> int:
        """The term's number, given now if it is new; 0 stands for a missing value."""
        if not term:
            return 0
        if stored := transaction.get(TABLE, term.encode()):
            return int.from_bytes(stored)
        number = transaction.count(TABLE) + 1
        if number > _MAX_TERMS:
            return 0
        transaction.put(TABLE, term.encode(), number.to_bytes(2))
        transaction.on_commit.append(lambda: self._numbers.update({term: number}))
        return number

    def matching(self, patterns: Iterable[str]) -> list[int]:
        """The numbers of the terms that fit any of the patterns."""
        fits = wildcards(patterns).match
        return [number for term, number in self._numbers.copy().items() if fits(term)]


def wildcards(patterns: Iterable[str]) -> re.Pattern[str]:
    """DICOM wild card matching (PS3.4 C.2.2.2.4) of any of the patterns, ignoring case."""
    choices = [fnmatch.translate(pattern.strip().replace("[", "[[]")) for pattern in patterns]
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)
