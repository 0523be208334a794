"""Lists the studies that carry Orthanc's own labels, in spite of `LimitFindResults`."""

from collections.abc import Callable

from orthanc_cbir.engine.orthanc.client import Archive

_PAGE = 1000


def labels_by_study(archive: Archive, wanted: Callable[[str], bool]) -> dict[str, set[str]]:
    """The `wanted` labels of each study that has any."""
    labels: dict[str, set[str]] = {}
    longest = 0
    for label in filter(wanted, archive.labels()):
        studies: list[str] = []
        while page := archive.studies_with_labels([label], len(studies), _PAGE):
            studies += page
        for study in studies:
            labels.setdefault(study, set()).add(label)
        longest = max(longest, len(studies))
    # Before 1.12.5, the limit ends the whole query rather than one page of it.
    if (
        longest
        and not archive.studies_with_labels([], longest, 1)
        and archive.study_page(longest, 1)
    ):
        since = 0
        while listed := archive.study_page(since, _PAGE):
            labels |= {s.id: found for s in listed if (found := set(filter(wanted, s.labels)))}
            since += len(listed)
    return labels
