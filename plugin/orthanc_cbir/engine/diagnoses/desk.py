"""The diagnoses as one caller may read and write them."""

import json
import logging
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.reports import MOST_CHARACTERS
from orthanc_cbir.engine.diagnoses.sources import SEVERAL_PATIENTS, uid_of
from orthanc_cbir.engine.diagnoses.store import Given
from orthanc_cbir.engine.diagnoses.words import Masker, distinct
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.indexing.pipeline import Site
from orthanc_cbir.engine.searching.answer import Answer, Excerpt
from orthanc_cbir.engine.searching.request import Body, Label

logger = logging.getLogger(__name__)

MOST_LABELS = 64
UID_PATTERN = r"^[\w.-]{1,128}$"
_NO_RECORD = '"none"'

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=128)]
State = Literal["Shown", "Waiting", "Conflict", "Refused"]


class Diagnosis(Body):
    Labels: Annotated[list[Label], Field(max_length=MOST_LABELS)] = []
    Text: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    PatientID: Trimmed | None = None
    """A check. If the study's differs, the diagnosis is kept but withheld."""


class Row(Diagnosis):
    StudyInstanceUID: Annotated[str, Field(pattern=UID_PATTERN)] | None = None
    AccessionNumber: Trimmed | None = None


class Written(Answer):
    StudyInstanceUID: str | None
    State: State
    """`Waiting` until Orthanc holds a study with this UID that the caller may read."""
    Reason: str | None = None


class Listed(Written):
    Labels: list[str]
    Text: str
    PatientID: str | None


class BySource(Answer):
    Given: Diagnosis | None
    """By PUT or import. The ETag is this one's."""
    Reports: str
    OrthancLabels: list[str]


class Record(Answer):
    Labels: list[str]
    """From all sources, as is `Text`."""
    Text: str
    Masked: Excerpt
    """The same, with the patient's name and ID masked."""
    Sources: BySource


class Desk:
    def __init__(self, site: Site, caller: Caller) -> None:
        self._archive, self._librarian, self._caller = site.archive, site.librarian, caller
        self._store, self._sources = site.librarian.store, site.librarian.sources

    def read(self, uid: str) -> tuple[Record, str]:
        """The record and its ETag."""
        studies = self._readable(uid)
        if not studies:
            raise unknown("study")
        diagnosis = self._librarian.diagnosis(studies[0])
        if diagnosis.conflict or len(studies) > 1:
            reason = diagnosis.conflict or SEVERAL_PATIENTS
            raise ApiError(409, "DiagnosisWithheld", f"{reason}, so its diagnosis is withheld.")
        given, mask = diagnosis.given, Masker(studies[0]["PatientMainDicomTags"])
        if not (given or diagnosis.labels or diagnosis.text):
            raise ApiError(404, "NoDiagnosis", "The study has no diagnosis.")
        own = None
        if given:
            own = Diagnosis(Labels=list(given.labels), Text=given.text, PatientID=given.patient_id)
        return Record(
            Labels=diagnosis.labels,
            Text=diagnosis.text,
            Masked=Excerpt(Labels=list(map(mask, diagnosis.labels)), Text=mask(diagnosis.text)),
            Sources=BySource(Given=own, Reports=diagnosis.reports, OrthancLabels=diagnosis.tagged),
        ), _tag(given)

    def write(self, uid: str, diagnosis: Diagnosis, if_match: str | None) -> tuple[Written, str]:
        studies = self._sources.studies(uid)
        with self._store.transaction():
            self._require(uid, if_match)
            self._store.put(given := _given(uid, diagnosis))
            tag = _tag(self._store.get(uid))
        self._changed("Diagnosis written", studies)
        return self._state(given), tag

    def erase(self, uid: str, if_match: str | None) -> None:
        studies = self._sources.studies(uid)
        with self._store.transaction():
            self._require(uid, if_match)
            self._store.delete(uid)
        self._changed("Diagnosis erased", studies)

    def write_rows(self, rows: Sequence[Row]) -> list[Written]:
        placed: list[Given | Written] = []
        uids: set[str] = set()
        for row in rows:
            try:
                if (uid := self._uid_for(row)) in uids:
                    raise LookupError("An earlier row is for the same study")
                uids.add(uid)
                placed.append(_given(uid, row))
            except LookupError as error:
                placed.append(Written(StudyInstanceUID=None, State="Refused", Reason=str(error)))
        studies = [study for uid in uids for study in self._sources.studies(uid)]
        with self._store.transaction():
            for given in placed:
                if isinstance(given, Given):
                    self._store.put(given)
        self._changed("Diagnoses written", studies)
        return [self._state(each) if isinstance(each, Given) else each for each in placed]

    def listed(self, given: Given) -> Listed | None:
        """None if its study is stored but the caller may not read it."""
        written = self._state(given)
        if written.State == "Waiting" and self._sources.studies(given.study_uid):
            return None
        labels = list(given.labels)
        return Listed(**dict(written), Labels=labels, Text=given.text, PatientID=given.patient_id)

    def _uid_for(self, row: Row) -> str:
        if not row.AccessionNumber:
            if not row.StudyInstanceUID:
                raise LookupError("It needs a StudyInstanceUID or an AccessionNumber")
            return row.StudyInstanceUID
        # All studies count, readable or not: the one that the caller sees may be the wrong one.
        matches = self._archive.find("AccessionNumber", row.AccessionNumber)
        uids = [uid_of(study) for study in map(self._caller.study, matches) if study]
        if row.StudyInstanceUID:
            if uids and len(uids) == len(matches) and row.StudyInstanceUID not in uids:
                raise LookupError("The accession number and the UID belong to different studies")
            return row.StudyInstanceUID
        if not uids or len(matches) > 1:
            raise LookupError(
                f"The accession number fits {'several studies' if uids else 'no study'}"
            )
        return uids[0]

    def _state(self, given: Given) -> Written:
        studies = self._readable(given.study_uid)
        conflict = self._sources.conflict(given, studies[0]) if studies else None
        state: State = "Conflict" if conflict else "Shown" if studies else "Waiting"
        return Written(StudyInstanceUID=given.study_uid, State=state, Reason=conflict)

    def _readable(self, uid: str) -> list[Any]:
        return list(filter(None, map(self._caller.study, self._sources.studies(uid))))

    def _require(self, uid: str, if_match: str | None) -> None:
        if if_match is None:
            return
        given = self._store.get(uid)
        # A proxy that compresses makes an ETag weak.
        wanted = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
        if _tag(given).strip('"') not in wanted and not (given and "*" in wanted):
            raise ApiError(412, "Changed", "The diagnosis has changed since it was read.")

    def _changed(self, what: str, studies: list[str]) -> None:
        """The write is acknowledged even if the catalogue has to catch up later."""
        logger.info("%s %s", what, json.dumps({"User": self._caller.user, "Studies": studies}))
        try:
            self._librarian.refresh(studies)
        except Trouble:
            self._librarian.changed(studies)


def _given(uid: str, diagnosis: Diagnosis) -> Given:
    return Given(uid, distinct(diagnosis.Labels), diagnosis.Text, diagnosis.PatientID or None)


def _tag(given: Given | None) -> str:
    return f'"{given.revision}"' if given else _NO_RECORD
