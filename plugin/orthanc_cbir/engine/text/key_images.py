"""Finds a study's key images: those that a key-object note flags, or that a report cites."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cbir_core.text.reading import Lexicon, read
from cbir_core.text.reading.citations import Citation, citations
from orthanc_cbir.engine.orthanc.client import Archive, FileUnreadable
from orthanc_cbir.engine.orthanc.resources import Instance, Series
from orthanc_cbir.engine.orthanc.structured_reports import KeyObjectNote

_MOST_NOTES, _MOST_NOTE_BYTES, _MOST_KEPT = 100, 1 << 20, 64
_WITHOUT_PICTURES = {"SR", "KO", "PR", "DOC", "SEG", "RTSTRUCT"}


@dataclass(frozen=True)
class KeyImage:
    instance: str
    frame: int
    labels: Sequence[str] = ()
    """What its sentence, or the note's description, affirms."""
    source: str | None = None
    """The note that flags it, or None if a report cites it."""


def key_images(
    archive: Archive,
    series: Sequence[Series],
    reports: Iterable[str],
    mask: Callable[[str], str],
    lexicon: Lexicon,
) -> tuple[list[KeyImage], list[str]]:
    """Return the key images, the flagged ones first, and all notes that were read for them.

    `reports` are the masked texts of the reports that are on this study alone.
    """
    instances = functools.cache(archive.instances_of_series)
    notes = dict(
        _notes(archive, (i for s in series if s.modality == "KO" for i in instances(s.id)))
    )
    rejected = {uid for note in notes.values() if note.rejects for uid, _ in note.references}
    found = [
        (image, KeyImage(image.id, min(frame, image.frame_count - 1), labels, source))
        for source, note in notes.items()
        if note.flags and note.uid not in rejected
        for labels in [read(mask(note.description), lexicon).findings]
        for uid, frame in note.references
        for each in series
        if each.modality not in _WITHOUT_PICTURES and (each.uid in note.series or not note.series)
        for image in instances(each.id)
        if image.uid == uid
    ]
    for citation in (each for text in reports for each in citations(text, lexicon)):
        if len(cited := list(_cited(citation, series, instances))) == 1:
            found += [(image, KeyImage(image.id, frame, citation.labels)) for image, frame in cited]
    return [key for image, key in found if image.uid not in rejected][:_MOST_KEPT], list(notes)


def _notes(archive: Archive, stored: Iterable[Instance]) -> Iterator[tuple[str, KeyObjectNote]]:
    for instance in [each for each in stored if each.size <= _MOST_NOTE_BYTES][:_MOST_NOTES]:
        try:
            if note := archive.key_object_note(instance.id):
                yield instance.id, note
        except (FileUnreadable, RecursionError, ValueError):
            continue


def _cited(
    citation: Citation, series: Sequence[Series], instances: Callable[[str], list[Instance]]
) -> Iterator[tuple[Instance, int]]:
    """Yield the frames that a citation may mean. In a series of one file, it counts frames."""
    for each in series:
        if each.modality not in _WITHOUT_PICTURES and citation.series in (None, each.number):
            for image in (members := instances(each.id)):
                if (
                    len(members) == 1 < image.frame_count
                    and 1 <= citation.image <= image.frame_count
                ):
                    yield image, citation.image - 1
                elif image.number == citation.image:
                    yield image, image.frame_count // 2
