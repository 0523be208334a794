"""From the examples of a request to the features that stand for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice, zip_longest
from typing import TypeVar

import numpy as np

from cbir_core.arrays import spread
from cbir_core.features.marks import MarkOutside
from cbir_core.pixels import PixelError
from cbir_core.pixels.errors import RegionUnseen
from cbir_core.pixels.framing import Box
from cbir_core.pixels.localisers import LOCALISER
from cbir_core.search import Example
from cbir_core.search.full import full_among
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.indexing.queue import Entry, State
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import FileUnreadable
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.resources import Instance, Study
from orthanc_cbir.engine.records.finding_source import FindingSource, may_read
from orthanc_cbir.engine.search.describer import ExampleDescriber, ExampleImage
from orthanc_cbir.engine.search.exclusions import Origin
from orthanc_cbir.engine.search.pictures import PictureChooser
from orthanc_cbir.engine.search.request import ExampleRef, Search
from orthanc_cbir.engine.workers.decoding import FileHeader, NoSuchFrame
from orthanc_cbir.engine.workers.process import WorkerLost

T = TypeVar("T")

IMAGES_PER_EXAMPLE = 16
IMAGES_PER_QUERY = 64
_ENCODED_ON_THE_SPOT = 4
"""For one series or study. The rest move to the front of the queue."""
_TRIED_ON_THE_SPOT = 12
_MOST_PRIORITISED = 5000
_MOST_WEIGHED = 64
_MOST_POINTED_OUT = 3
"""Of the findings and key images of a query's studies. Each finding is a marked search."""
_LEVELS = {
    "SOPInstanceUID": "Instance",
    "SeriesInstanceUID": "Series",
    "StudyInstanceUID": "Study",
    "AccessionNumber": "Study",
}


@dataclass(frozen=True)
class ResolvedExample:
    studies: list[Study]
    """Empty for an uploaded file. Several for an accession number that covers them."""
    images: list[ExampleImage]
    origins: list[Origin]
    region: Box | None
    finding: str | None
    example: Example
    left_out: dict[int, str] = field(default_factory=dict)
    """Why some files of an uploaded series were not used, by their places."""
    is_pointed_out: bool = False
    """Whether it is a series or study that is asked with its findings or key images."""
    further: Sequence["ResolvedExample"] = ()
    """Those after the first."""

    @property
    def parts(self) -> list["ResolvedExample"]:
        return [self, *self.further]

    @property
    def is_one_image(self) -> bool:
        return len(self.images) == 1 and not self.is_pointed_out


class _Unusable(Exception):
    """One image cannot serve, though others of the same example may."""


class ExampleResolver:
    """Finds or computes the features of one request's examples."""

    def __init__(
        self,
        studies: Studies,
        describer: ExampleDescriber,
        findings: FindingSource,
        chooser: PictureChooser,
        pipeline: Pipeline,
        caller: Caller,
        request: Search,
        identifies: Callable[[str], bool],
    ) -> None:
        self._identifies, self._chooser = identifies, chooser
        self._studies, self._describer, self._findings = studies, describer, findings
        self._pipeline, self._caller, self._own_modality = pipeline, caller, request.own_modality
        count = max(len(request.like) + len(request.unlike), 1)
        self._most = max(min(IMAGES_PER_EXAMPLE, IMAGES_PER_QUERY // count), 1)
        self._most_pointed_out = max(_MOST_POINTED_OUT // count, 1)

    def resolve_all(self, refs: Sequence[ExampleRef]) -> list[ResolvedExample]:
        """An error that is one example's own says which that is."""
        resolved = []
        for place, ref in enumerate(refs):
            try:
                resolved.append(self._narrowed(ref, self.resolve(ref)))
            except ApiError as error:
                error.example = place if error.status < 500 else None
                raise
        return resolved

    def resolve(self, ref: ExampleRef) -> ResolvedExample:
        finding = self._findings.get(str(ref.value).strip()) if ref.key == "Finding" else None
        if finding and may_read(self._caller, finding):
            ref = ExampleRef(
                "Instance", finding.instance, finding.frame, finding.region, ref.is_feedback
            )
        elif ref.key == "Finding":
            raise unknown("finding")
        left_out: dict[int, str] = {}
        try:
            studies, images, origins = self._resolve(ref, 1 if ref.region else self._most, left_out)
        except _Unusable as error:
            message = f"The example has no image to search with. {error}."
            raise ApiError(422, "UnusableExample", message) from None
        # Only a marked picture's spots are of use, and the index gives rows without them.
        size = self._pipeline.method.feature_bytes if images[0].mark is None else None
        example = Example(
            np.stack([image.features[:size] for image in images]),
            [image.partition if self._own_modality else None for image in images],
            images[0].mark,
            [image.partition for image in images],
        )
        origins = [replace(origin, is_feedback=ref.is_feedback) for origin in origins]
        return ResolvedExample(
            studies, images, origins, ref.region, finding.id if finding else None, example, left_out
        )

    def _narrowed(self, ref: ExampleRef, whole: ResolvedExample) -> ResolvedExample:
        """A series or study by what people have pointed out in it, if there is anything."""
        level = _LEVELS.get(ref.key, ref.key)
        if level not in ("Series", "Study") or whole.is_one_image:
            return whole
        series, parts = whole.images[0].series if level == "Series" else None, []
        pointed_out = self._chooser.to_ask_with(whole.studies, series)
        for each in islice(pointed_out, self._most_pointed_out):
            one = ExampleRef("Instance", each.instance.id, each.frame, each.region, ref.is_feedback)
            finding = each.finding.id if each.finding else None
            try:
                parts.append(replace(self.resolve(one), finding=finding))
            except ApiError as error:
                if error.status >= 500:
                    raise
        if not parts:
            return whole
        first = replace(parts[0], studies=whole.studies, origins=whole.origins)
        return replace(first, is_pointed_out=True, further=parts[1:])

    def _resolve(
        self, ref: ExampleRef, most: int, left_out: dict[int, str]
    ) -> tuple[list[Study], list[ExampleImage], list[Origin]]:
        caller = self._caller
        if isinstance(ref.value, tuple):
            return [], *self._sample_files(ref.value, left_out)
        if isinstance(ref.value, bytes):
            images, origin = self._uploaded(ref.value, ref.frame, most, ref.region)
            return [], images, [origin]
        level, identifiers = self._look_up(ref.key, ref.value)
        if level == "Instance":
            stored = caller.require_instance(identifiers[0])
            studies = [caller.require_study(caller.require_series(stored.series).study)]
            images = self._images_of(stored, ref.frame, most, ref.region)
        elif level == "Series":
            studies = [caller.require_study(caller.require_series(identifiers[0]).study)]
            images = self._sample_series(identifiers)
        else:
            studies = list(map(caller.require_study, identifiers))
            images = self._sample_series([series for each in studies for series in each.series])
        issuers = {image.issuer for image in images} - {""}
        if len(studies) > 1 and len(issuers) > 1:
            raise _ambiguous(ref.key, level, identifiers)
        digests = frozenset(image.digest for image in images)
        return studies, images, [Origin.of(each, images[0].issuer, digests) for each in studies]

    def _uploaded(
        self, file: bytes, frame: int | None, most: int, region: Box | None
    ) -> tuple[list[ExampleImage], Origin]:
        header, images = self._encode_file(file, frame, most, region)
        if header.is_localiser_alone:
            raise _Unusable(LOCALISER)
        return images, Origin(None, header.study_uid, header.patient_id, header.facts.issuer)

    def _sample_files(
        self, files: Sequence[bytes], left_out: dict[int, str]
    ) -> tuple[list[ExampleImage], list[Origin]]:
        """Images spread along an uploaded series. Its unusable files are added to `left_out`."""
        images, origins = [], []
        for place in map(int, spread(len(files), self._most)):
            try:
                found, origin = self._uploaded(files[place], None, 1, None)
            except _Unusable as error:
                left_out[place] = str(error)
            else:
                images += found
                origins.append(origin)
        if not images:
            raise _Unusable(next(iter(left_out.values())))
        return images, list(dict.fromkeys(origins))

    def _look_up(self, key: str, value: str) -> tuple[str, list[str]]:
        """The level and the resource, or one patient's studies under an accession number.

        A forbidden one is left out, so it shows as no ambiguity.
        """
        level, caller = _LEVELS.get(key, key), self._caller
        may_read = {"Instance": caller.instance, "Series": caller.series, "Study": caller.study}
        matches = [value.strip()] if key == level else self._studies.identifiers(key, value)
        readable = [identifier for identifier in matches if may_read[level](identifier)]
        if not readable:
            raise unknown(level.lower())
        if len(readable) > 1 and not (key == "AccessionNumber" and self._is_one_patient(readable)):
            raise _ambiguous(key, level, readable)
        return level, sorted(readable)

    def _is_one_patient(self, studies: list[str]) -> bool:
        first, *others = (self._caller.require_study(study).patient_id for study in studies)
        return self._identifies(first) and set(others) == {first}

    def _sample_series(self, series: list[str]) -> list[ExampleImage]:
        """An equal share of images from each series, spread evenly along it."""
        members = [found.instances for found in map(self._caller.series, sorted(series)) if found]
        with self._pipeline.generation.queue() as view:
            entries = {i: view.get(i) or Entry(State.PENDING) for i in chain(*members)}
        waiting = [sorted(i for i in ids if entries[i].state is State.PENDING) for ids in members]
        runs = [self._full_frames({i: entries[i] for i in ids}) for ids in members]
        runs = sorted(filter(None, runs), key=len, reverse=True)
        turns = list(
            islice(_round_robin([[n] * len(run) for n, run in enumerate(runs)]), self._most)
        )
        chosen = [run[at] for n, run in enumerate(runs) for at in spread(len(run), turns.count(n))]

        images: list[ExampleImage] = []
        reasons = [entry.reason for entry in entries.values() if entry.reason]
        room = min(_ENCODED_ON_THE_SPOT, self._most - len(chosen))
        fresh: list[tuple[str, int | None]] = [(i, None) for i in _round_robin(waiting)]
        self._caller.fetch(instance for instance, _ in chosen)
        for instance, frame in [*chosen, *fresh[:_TRIED_ON_THE_SPOT]]:
            if frame is None and room <= 0:
                break
            try:
                if stored := self._caller.instance(instance):
                    share = max(room // len(fresh), 1) if frame is None else 1
                    found = self._images_of(stored, frame, share)
                    images += found
                    room -= len(found) if frame is None else 0
            except _Unusable as error:
                reasons.append(str(error))
        self._pipeline.changes.prioritise([instance for instance, _ in fresh[:_MOST_PRIORITISED]])
        if not images and len(fresh) > _TRIED_ON_THE_SPOT:
            raise ApiError(503, "NotIndexedYet", "The example is next in line to be indexed.")
        if not images:
            raise _Unusable(max(reasons, key=reasons.count, default="It has no readable instance"))
        return images

    def _full_frames(self, series: dict[str, Entry]) -> list[tuple[str, int]]:
        """An even sample of a series' indexed frames in their order, less the empty ones."""
        ordered = sorted(series.items(), key=lambda item: (item[1].number, item[0]))
        frames = [(i, *pair) for i, e in ordered for pair in zip(e.frames, e.keys, strict=True)]
        frames = [frames[place] for place in spread(len(frames), _MOST_WEIGHED)]
        are_full = full_among(self._pipeline.generation.index, [key for *_, key in frames])
        return [(instance, frame) for instance, frame, _ in compress(frames, are_full)]

    def _images_of(
        self, stored: Instance, frame: int | None, most: int, region: Box | None = None
    ) -> list[ExampleImage]:
        if not region and (indexed := self._images_from_index(stored, frame, most)):
            return [replace(image, series=stored.series) for image in indexed]
        if self._pipeline.series.in_localiser(stored):
            raise _Unusable(LOCALISER)
        _, images = self._encode_file(stored, frame, most, region)
        return [replace(image, instance=stored.id, series=stored.series) for image in images]

    def _images_from_index(
        self, stored: Instance, frame: int | None, most: int
    ) -> list[ExampleImage]:
        generation = self._pipeline.generation
        entry = generation.entry(stored.id)
        if entry is None or entry.version != stored.version:
            return []
        keys = [k for k, f in zip(entry.keys, entry.frames, strict=True) if frame in (None, f)]
        images = []
        for key in (keys[place] for place in spread(len(keys), most)):
            features, _ = generation.index.features([key])
            if record := generation.index.record(key):
                origin = record.digest, entry.partition, entry.issuer, record.shown.size_mm
                images.append(ExampleImage(stored.id, record.frame, features[0], *origin))
        return images

    def _encode_file(
        self, file: Instance | bytes, frame: int | None, most: int, region: Box | None
    ) -> tuple[FileHeader, list[ExampleImage]]:
        try:
            return self._describer.describe(self._pipeline, file, frame, most, region)
        except (FileUnreadable, PixelError, WorkerLost) as error:
            if isinstance(error, WorkerLost) and error.killed:
                raise
            if region and isinstance(error, MarkOutside | RegionUnseen | NoSuchFrame):
                raise ApiError(400, "BadRequest", f"{error}.") from None
            raise _Unusable(str(error)) from None


def _ambiguous(key: str, level: str, identifiers: list[str]) -> ApiError:
    several = f"This {key} fits several: {', '.join(identifiers[:10])}."
    return ApiError(409, "AmbiguousIdentifier", f"{several} Give one as {level} instead.")


def _round_robin(lists: list[list[T]]) -> Iterator[T]:
    """The first of each list, then the second of each, and so on."""
    return (item for items in zip_longest(*lists) for item in items if item is not None)
