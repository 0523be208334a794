"""A hit's age as it is shown. The index knows only whole years, which say little of an infant."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.orthanc.resources import Study

_DAYS_IN = {"D": 1, "W": 7}
_DAYS_IN_MONTH = 365.25 / 12


def shown_age(years: int, study: Study, stated: Callable[[], str]) -> str:
    """The age as AS of PS3.5 6.2. `stated` fetches the image's own PatientAge.

    It is never finer than months, since days and the study's date would give the birth date away.
    """
    months = None if years else _months(study, stated)
    return f"{years:03}Y" if months is None else f"{months:03}M"


def _months(study: Study, stated: Callable[[], str]) -> int | None:
    with suppress(ValueError):
        born, seen = map(date.fromisoformat, (study.identity.birth_date, study.date))
        months = 12 * (seen.year - born.year) + seen.month - born.month - (seen.day < born.day)
        if 0 <= months < 12:
            return months
    with suppress(OperationalError):
        if found := re.fullmatch(r"([0-9]{1,3})([DWM])", stated().strip().upper()):
            amount, unit = int(found[1]), found[2]
            return amount if unit == "M" else int(amount * _DAYS_IN[unit] / _DAYS_IN_MONTH)
    return None
