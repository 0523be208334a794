"""The most that one annotation may hold. The limits on files and frames apply as well."""

from cbir_core.pixels import TooLarge

MAX_MARKS = 500
"""Graphics, measurements or lesions, and likewise the texts of a presentation state."""
MAX_CROSS_SECTIONS = 10_000
"""Separate pieces of one segment or structure, over all its slices."""
MAX_STRUCTURES = 1000
MAX_CONTENT_ITEMS = 100_000
MAX_LABELS, MAX_LABEL_CHARACTERS, MAX_TEXT_CHARACTERS = 16, 256, 2000
"""Of one finding. What is past these three is left off."""


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise TooLarge(f"The annotation has more than the limit of {limit:,} {things}")
