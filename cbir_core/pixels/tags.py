"""Tag values as real files hold them: one that is empty or invalid is treated as absent."""

import math
import warnings
from typing import Any

from pydicom import Dataset, Sequence
from pydicom.multival import ConstrainedList

# pydicom's warnings quote the offending value, which would put patient data in the log.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """Every value of an attribute, or every item of a sequence."""
    value = _value(dataset, keyword)
    if isinstance(value, ConstrainedList | list | tuple):
        return list(value)
    return [] if value is None else [value]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    return [v.strip(" \0\t\r\n") if isinstance(v, str) else "" for v in values(dataset, keyword)]


def text(dataset: Dataset, keyword: str) -> str:
    return next(iter(texts(dataset, keyword)), "")


def code(dataset: Dataset, keyword: str) -> str:
    """The first value of a code string, in the upper case that PS3.5 6.2 asks for."""
    return text(dataset, keyword).upper()


def number(dataset: Dataset, keyword: str) -> float | None:
    """The first value, if it is a finite number. Some devices write a decimal comma."""
    try:
        first = values(dataset, keyword)[0]
        value = float(first.replace(",", ".") if isinstance(first, str) else first)
    except (IndexError, TypeError, ValueError, OverflowError):
        return None
    return value if math.isfinite(value) else None


def integer(dataset: Dataset, keyword: str) -> int:
    return int(number(dataset, keyword) or 0)


def item(dataset: Dataset, keyword: str, index: int = 0) -> Dataset | None:
    sequence = _value(dataset, keyword)
    if not isinstance(sequence, Sequence) or index >= len(sequence):
        return None
    found: Dataset = sequence[index]
    return found


def functional_groups(header: Dataset, index: int, macro: str) -> list[Dataset]:
    """Where a macro's attributes may be: per frame, shared, then top level (PS3.3 C.7.6.16)."""
    groups = (
        item(header, "PerFrameFunctionalGroupsSequence", index),
        item(header, "SharedFunctionalGroupsSequence"),
    )
    found = (item(group, macro) for group in groups if group is not None)
    return [*(place for place in found if place is not None), header]


def _value(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset[keyword].value if keyword in dataset else None
    except MemoryError:
        raise
    except Exception:
        # pydicom converts a value on first use, and raises many types for one that it cannot.
        return None
