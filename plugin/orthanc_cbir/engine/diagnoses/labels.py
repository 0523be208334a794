"""Lists the studies that carry Orthanc's own labels, in spite of `LimitFindResults`."""

from collections.abc import Callable, Iterator
from itertools import count

from orthanc_cbir.engine.archive import Archive

_PAGE = 1000


def labels_by_study(archive: Archive, wanted: Callable[[str], object]) -> dict[str, list[str]]:
    """The `wanted` labels of each study that has any."""
    labels: dict[str, list[str]] = {}
    longest = 0
    for label in filter(wanted, archive.get("/tools/labels") or []):
        studies: list[str] = []
        while page := _find(archive, len(studies), _PAGE, [label]):
            studies += page
        for study in set(studies):
            labels.setdefault(study, []).append(label)
        longest = max(longest, len(studies))
    # Before 1.12.5, the limit ends the whole query rather than one page of it.
    beyond = longest and archive.get(f"/studies?since={longest}&limit=1")
    if beyond and not _find(archive, longest, 1, []):
        listed = {study: list(filter(wanted, every)) for study, every in _list_all(archive)}
        return {study: found for study, found in listed.items() if found}
    return labels


def _find(archive: Archive, since: int, limit: int, labels: list[str]) -> list[str]:
    query = {"Level": "Study", "Query": {}, "Labels": labels, "Since": since, "Limit": limit}
    return list(archive.post("/tools/find", query))


def _list_all(archive: Archive) -> Iterator[tuple[str, list[str]]]:
    for since in count(0, _PAGE):
        page = archive.get(f"/studies?expand&since={since}&limit={_PAGE}")
        yield from ((study["ID"], study["Labels"]) for study in page)
        if len(page) < _PAGE:
            return
