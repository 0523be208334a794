"""Finds a patient's IDs in text, however they are cased or grouped."""

import re
from collections.abc import Iterable, Iterator

from cbir_core.text.masking.quantities import is_measured
from cbir_core.text.masking.tokens import TOKEN, Span

_SEPARATOR = r"[\s./_-]"
_SEPARATORS = re.compile(_SEPARATOR)
_SHORTEST = 3
"""A shorter ID would hide grades and sizes, and nobody."""
_DISTINCTIVE = 6
"""An ID of this length does not turn up by chance, even inside a word."""


class PatientIds:
    def __init__(self, ids: Iterable[str]) -> None:
        known = set(ids)
        # People leave out the issuer's prefix and leading zeros.
        known |= {m[1] for each in known if (m := re.fullmatch(r"[A-Za-z]{1,4}-?(\d{6,})", each))}
        known |= {short for each in known if len(short := each.lstrip("0")) > 4}
        self._ids = {each: bare for each in known if len(bare := _bare(each)) >= _SHORTEST}

    def find(self, text: str) -> Iterator[Span]:
        bare_text = _bare(text) if self._ids else ""
        for each, bare in self._ids.items():
            # Compiling a pattern for every hit would take longer than finding the hits.
            if bare in bare_text:
                for found in re.finditer(_pattern(each), text, re.IGNORECASE):
                    if not _is_value(found):
                        yield found.span()

    def are_in_code(self, code: str) -> bool:
        """Whether a code holds an ID even with nothing to set it off, as "A12345001" does."""
        runs = {token.casefold().lstrip("0") for token in TOKEN.findall(code)}
        return any(
            bare in _bare(code)
            if len(bare) > 4
            else bare.lstrip("0") in runs and bare in _bare(code)
            for bare in self._ids.values()
        )


def _is_value(found: re.Match[str]) -> bool:
    """Whether digits that spell an ID are a measurement, as "125 mm" is for the patient 125."""
    pieces = _SEPARATORS.split(found[0])
    is_short = all(piece.isdigit() and len(piece) < _DISTINCTIVE for piece in pieces)
    return is_short and is_measured(found.string, *found.span())


def _bare(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()


def _pattern(patient_id: str) -> str:
    characters = _SEPARATORS.sub("", patient_id)
    is_long = len(characters) >= _DISTINCTIVE
    # The ID 125 is not the size 12.5.
    pieces = characters if is_long else re.findall(r"\d+|[^\d\s./_-]+", patient_id)
    grouped = r"(?<![^\W_])" + f"{_SEPARATOR}?".join(map(re.escape, pieces)) + r"(?![^\W_])"
    is_number = is_long and not characters.isalpha()
    return f"{grouped}|{re.escape(patient_id)}" if is_number else grouped
