"""Splits text into runs of letters and runs of digits, keeping their places."""

import re

Span = tuple[int, int]

UNSPACED = "\u0900-\u109f\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f"
"""Scripts in which a name is not set off by spaces, or not made of letters alone."""

TOKEN = re.compile(rf"(?:[^\W\d_{UNSPACED}]+[\u0300-\u036f]*)+|\d+")
