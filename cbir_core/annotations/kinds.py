"""The SOP classes that can mark a lesion (PS3.4 B.5)."""

from cbir_core.pixels import unsearchable_class


def _classes(*suffixes: str) -> frozenset[str]:
    return frozenset(f"1.2.840.10008.5.1.4.1.1.{suffix}" for suffix in suffixes)


PRESENTATION_STATES = _classes("11.1", "11.2", "11.3", "11.5", "11.12")
"""Those that present single images: not the blending and volumetric ones."""
REPORTS = _classes("88.22", "88.33", "88.34")
"""Enhanced and comprehensive. CAD reports hold a program's guesses, several for each image."""
SEGMENTATIONS = _classes("66.4", "66.7")
STRUCTURE_SETS = _classes("481.3")
_ALL = PRESENTATION_STATES | REPORTS | SEGMENTATIONS | STRUCTURE_SETS

SKIP_REASONS = frozenset(map(unsearchable_class, _ALL))
"""A file that is no picture for any other reason is no annotation either."""


def is_annotation(sop_class_uid: str) -> bool:
    return sop_class_uid.strip(" \0") in _ALL
