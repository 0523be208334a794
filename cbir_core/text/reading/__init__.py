"""Reading a report as a radiologist does: what it affirms, doubts and denies.

`sentences` finds the sections and sentences, `scope` how far each cue reaches, and `mentions` the
findings. A report and a query both become terms: lower-case letters and digits, without spaces.
"""

from cbir_core.text.reading.excerpts import excerpt
from cbir_core.text.reading.lexicon import Lexicon
from cbir_core.text.reading.lexicon_file import LexiconError
from cbir_core.text.reading.query import Clause, labels_named, parse_query
from cbir_core.text.reading.report import Reading, read
from cbir_core.text.reading.spelling import respellings

__all__ = [
    "Clause",
    "Lexicon",
    "LexiconError",
    "Reading",
    "excerpt",
    "labels_named",
    "parse_query",
    "read",
    "respellings",
]
