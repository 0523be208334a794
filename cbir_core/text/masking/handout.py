"""Hides anybody's name, number or date in text that leaves the archive, such as a printed sheet.

`Masker` knows one patient. This goes by form alone, and leaves whatever says something clinical.
"""

import re

from cbir_core.text.masking.dates_and_numbers import find_dates_and_numbers
from cbir_core.text.masking.masker import MASK, masked
from cbir_core.text.masking.people import find_people
from cbir_core.text.reading import Lexicon


def hide_identifiers(text: str, lexicon: Lexicon | None = None) -> str:
    """Masks dates, long numbers, addresses on the net, and names that a title or a role shows."""
    spans = [*find_dates_and_numbers(text), *find_people(text, lexicon or Lexicon.shipped())]
    return re.sub(r"\*{4,}", MASK, masked(text, spans))
