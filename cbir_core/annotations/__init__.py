"""The lesions that presentation states, reports, segmentations and structure sets mark.

`reading` gives an annotation's marks, `placing` finds each in an image, and `lesions` keeps one
for each lesion. The first two parse files, so they belong in a decoder, and are not imported here.
"""

from .kinds import SKIP_REASONS, is_annotation
from .lesions import is_same_place, one_for_each_lesion
from .marks import Annotation, LeftOut, Mark, Patient, Placed, joined_labels, joined_text

__all__ = [
    "SKIP_REASONS",
    "Annotation",
    "LeftOut",
    "Mark",
    "Patient",
    "Placed",
    "is_annotation",
    "is_same_place",
    "joined_labels",
    "joined_text",
    "one_for_each_lesion",
]
