"""The findings to search and show: those that people saved, and those read from annotations."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar

from cbir_core.annotations import is_same_place, joined_labels, joined_text
from cbir_core.index import StoreError
from cbir_core.pixels.framing import Box
from orthanc_cbir.engine.indexing.annotations.tables import AnnotationTables
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import AnnotatedFinding
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.records.record import Kind, Record
from orthanc_cbir.engine.records.store import RecordStore

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A marked region of one frame."""

    id: str
    study: str
    """Orthanc's identifier of the study that now holds its image, as `instance` is of the image."""
    instance: str
    frame: int
    region: Box
    """In the stored picture."""
    size_mm: tuple[float, float] | None = None
    """The region's width and height."""
    labels: Sequence[str] = ()
    text: str = ""
    """As written. These two are masked before anyone is shown them."""
    source: str | None = None
    """The instance that it was read from, or None if a person saved it."""
    parts: Sequence["Finding"] = ()
    """If several annotations mark its lesion: what each says alone, the largest first."""


def may_read(caller: Caller, finding: Finding) -> bool:
    """Whether Orthanc lets the caller read the finding's image, and all its sources."""
    needed = (name for each in finding.parts or [finding] for name in (each.instance, each.source))
    return all(map(caller.instance, filter(None, needed)))


def readable_part(caller: Caller, finding: Finding) -> Finding | None:
    """Return the finding as it would be without the sources that the caller may not read."""
    parts = [each for each in finding.parts or [finding] if may_read(caller, each)]
    return _joined(parts) if parts else None


@dataclass(frozen=True)
class FindingSource:
    """Tells the findings whose images are in the archive. It checks no permissions."""

    archive: Archive
    store: RecordStore
    generation: Callable[[], Generation]
    """Gives the index whose annotations count. Each gives a finding the same ID."""

    def get(self, finding: str) -> Finding | None:
        """Ask Orthanc too, so that a saved finding is never shown on an overwritten image."""
        if (record := self.store.finding(finding)) and record.anchor and record.placement.shown:
            instance = self.archive.instance(record.anchor.instance)
            return saved(record) if instance and instance.version == record.anchor.file else None
        found = self._annotations(lambda tables: tables.get(finding))
        lesions = self._lesions(found.study) if found else []
        return next((f for f in lesions if finding in (p.id for p in f.parts or [f])), None)

    def of_study(self, study: str) -> list[Finding]:
        """Return them as they were last followed. Orthanc is not asked: each start reads all."""
        shown = (r for r in self.store.linked(study, Kind.FINDING) if study in r.placement.shown)
        return [*map(saved, shown), *self._lesions(study)]

    def studies(self) -> set[str]:
        """Return all that have a finding."""
        annotated = self._annotations(AnnotationTables.studies) or ()
        return {*self.store.studies_with_findings(), *annotated}

    def _lesions(self, study: str) -> list[Finding]:
        return list(
            _one_for_each_lesion(tuple(self._annotations(lambda t: t.of_study(study)) or ()))
        )

    def _annotations(self, question: Callable[[AnnotationTables], T]) -> T | None:
        """A damaged index has none. It is about to be replaced, and must not hold up the text's."""
        try:
            with self.generation().store.read() as transaction:
                return question(AnnotationTables(transaction))
        except StoreError:
            return None


def saved(record: Record) -> Finding:
    anchor, version = record.anchor, record.version
    assert anchor and record.owner and version.region
    region, whole = version.region, anchor.picture_mm
    return Finding(
        id=record.id,
        study=record.owner.study,
        instance=anchor.instance,
        frame=anchor.frame,
        region=region,
        size_mm=(region.width * whole[0], region.height * whole[1]) if whole else None,
        labels=list(version.labels),
        text=version.text,
    )


@functools.lru_cache(64)
def _one_for_each_lesion(found: tuple[AnnotatedFinding, ...]) -> list[Finding]:
    """Join what several annotations mark. Each has already told its own lesions apart."""
    lesions: list[list[AnnotatedFinding]] = []
    for each in sorted(found, key=lambda f: (-round(f.region.width * f.region.height, 7), f.id)):
        same = (parts for parts in lesions if is_same_place(parts[0], each))
        if parts := next((p for p in same if all(f.source != each.source for f in p)), None):
            parts.append(each)
        else:
            lesions.append([each])
    return [_joined(list(map(_annotated, parts))) for parts in lesions]


def _joined(parts: Sequence[Finding]) -> Finding:
    if len(parts) == 1:
        return parts[0]
    labels = joined_labels(label for each in parts for label in each.labels)
    text = joined_text(each.text for each in parts)
    return replace(parts[0], labels=labels, text=text, parts=tuple(parts))


def _annotated(found: AnnotatedFinding) -> Finding:
    names = {each.name for each in fields(Finding)} - {"parts"}
    return Finding(**{name: getattr(found, name) for name in names})
