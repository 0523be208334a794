"""The lesions that presentation states, reports, segmentations and structure sets mark.

`reading` gives an annotation's marks, `placing` finds each in an image, and `lesions` keeps one
for each lesion. The first two parse files, so they belong in a decoder, and are not imported here.
"""

from .kinds import SKIP_REASONS, is_annotation
from .lesions import one_for_each_lesion
from .marks import Annotation, Mark, Patient, Placed

__all__ = [
    "SKIP_REASONS",
    "Annotation",
    "Mark",
    "Patient",
    "Placed",
    "is_annotation",
    "one_for_each_lesion",
]
