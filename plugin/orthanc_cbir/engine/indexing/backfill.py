"""The order of a backfill: a few slices of every series, newest studies first, then the rest."""

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orthanc_cbir.engine.indexing.queue import FIRST_PASS, Turn
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.orthanc.resources import Instance

FIRST_SLICES = 8
"""Of each series. Every later pass about doubles them."""
_DOCUMENTS = frozenset({"DOC", "KO", "PR", "RTSTRUCT", "SEG", "SR"})
"""The modalities of series in which no instance stands for its neighbours."""
_PAGE = 2000
_EARLIEST = datetime.date(1970, 1, 1).toordinal()


def turns_of(archive: Archive, date: str, instances: Sequence[Instance]) -> dict[str, Turn]:
    """The turn of each of a study's instances. Given all of them, it is the same at every walk."""
    by_series = defaultdict(list)
    for instance in instances:
        by_series[instance.series].append(instance)
    day = _day(date)
    turns: dict[str, Turn] = {}
    for members in by_series.values():
        members.sort(key=lambda each: (each.number, _position(each), each.id))
        numbers = passes(len(members))
        if len(members) > FIRST_SLICES and _are_documents(archive, members[0]):
            numbers = [FIRST_PASS] * len(members)
        turns |= {each.id: Turn(n, day) for each, n in zip(members, numbers, strict=True)}
    return turns


def passes(count: int) -> list[int]:
    """The pass of each slice of a series. Each takes those midway between the earlier ones."""
    found = dict.fromkeys(_middles(count, FIRST_SLICES), FIRST_PASS)
    number, parts = FIRST_PASS + 1, FIRST_SLICES
    places = [min(part * count // parts, count - 1) for part in range(parts + 1)]
    while len(found) < count:
        found = dict.fromkeys(places, number) | found
        number, parts = number + 1, 2 * parts
        places = _middles(count, parts)
    return [found[place] for place in range(count)]


def studies_by_date(archive: Archive) -> Iterator[str]:
    """Studies, from today backwards. Orthanc's own list is in no order of time.

    Some may be repeated or missing, such as those without a date, or all that follow an outage.
    """
    last, days = datetime.date.today().toordinal(), 1
    with contextlib.suppress(ArchiveDown):
        while last >= _EARLIEST:
            first = max(last - days + 1, _EARLIEST)
            since, until = map(datetime.date.fromordinal, (first, last))
            found = archive.studies_between(since, until, _PAGE)
            if len(found) == _PAGE and days > 1:
                days //= 2
                continue
            yield from found
            last = first - 1
            days *= 2 if len(found) < _PAGE // 4 else 1


def _middles(count: int, parts: int) -> list[int]:
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]


def _are_documents(archive: Archive, member: Instance) -> bool:
    series = None if member.position else archive.series(member.series)
    return series is not None and series.modality.upper() in _DOCUMENTS


def _position(instance: Instance) -> list[float]:
    """Orders slices that have no numbers. Along a straight stack, any coordinate does that."""
    try:
        return [float(part) for part in instance.position.split("\\")]
    except ValueError:
        return []


def _day(date: str) -> int:
    """A date that is missing, or has not come yet, counts as the oldest."""
    try:
        day = datetime.date.fromisoformat(date.replace(".", "")).toordinal()
    except ValueError:
        return 0
    return day if day <= datetime.date.today().toordinal() + 1 else 0
