"""What a decoder does for an annotation. It imports the readers at first use."""

from collections.abc import Iterator, Sequence

from cbir_core.annotations import Annotation, Mark, Patient, Placed
from cbir_core.pixels import Unreadable
from orthanc_cbir.engine.workers.decoding import Source, opened, stream_of


def read(source: Source) -> Iterator[Annotation | None]:
    """The annotation comes last."""
    from cbir_core.annotations.reading import read_annotation

    with stream_of(source) as file:
        yield from read_annotation(file)


def place(
    source: Source, marks: Sequence[Mark], patient: Patient
) -> Iterator[Placed | Unreadable | None]:
    from cbir_core.annotations import placing

    with opened(source) as image:
        image.searchable_frames()  # which refuses localisers and their like
        yield from placing.place(marks, patient, image)
