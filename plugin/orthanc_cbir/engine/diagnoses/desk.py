"""The diagnoses as one caller may read and write them."""

import json
import logging
import re
from collections.abc import Sequence
from typing import Any

from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.drafts import Draft
from orthanc_cbir.engine.diagnoses.forms import (
    BySource,
    Diagnosis,
    Listed,
    Record,
    Row,
    State,
    Written,
)
from orthanc_cbir.engine.diagnoses.masking import Identity, Masker
from orthanc_cbir.engine.diagnoses.sources import SEVERAL_PATIENTS, UNKNOWN_PATIENT, uid_of
from orthanc_cbir.engine.diagnoses.store import Given
from orthanc_cbir.engine.diagnoses.words import distinct
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.indexing.pipeline import Site
from orthanc_cbir.engine.searching.answer import Excerpt

logger = logging.getLogger(__name__)

_NO_RECORD = '"none"'
_PROPER_UID = re.compile(r"[0-9]+(\.[0-9]+)+")


class _BadRow(Exception):
    pass


class Desk:
    def __init__(self, site: Site, caller: Caller) -> None:
        self._archive, self._librarian, self._caller = site.archive, site.librarian, caller
        self._store, self._sources = site.librarian.store, site.librarian.sources

    def read(self, uid: str) -> tuple[Record, str]:
        """The record and its ETag."""
        studies = self._readable(uid)
        if not studies:
            raise unknown("study")
        tag = self._tag(uid)  # first, so that a write in between makes it stale and not the text
        diagnosis = self._librarian.diagnosis(studies[0], self._caller)
        given, mask = diagnosis.given, Masker([Identity.of(studies[0]["PatientMainDicomTags"])])
        if (diagnosis.conflict and not given) or len(studies) > 1:
            reason = diagnosis.conflict or SEVERAL_PATIENTS
            raise ApiError(409, "DiagnosisWithheld", f"{reason}, so the diagnosis is withheld.")
        if not (given or diagnosis.labels or diagnosis.text):
            raise ApiError(404, "NoDiagnosis", "The study has no diagnosis.")
        own = Diagnosis.model_validate(_fields(given)) if given else None
        return Record(
            Labels=diagnosis.labels,
            Text=diagnosis.text,
            Masked=Excerpt(
                Labels=list(map(mask.label, diagnosis.labels)), Text=mask(diagnosis.text)
            ),
            Sources=BySource(Given=own, Reports=diagnosis.reports, OrthancLabels=diagnosis.tagged),
        ), tag

    def write(self, uid: str, diagnosis: Diagnosis, if_match: str | None) -> tuple[Written, str]:
        try:
            draft = self._draft(uid, diagnosis)
        except _BadRow as error:
            raise ApiError(400, "BadRequest", f"{error}.") from None
        with self._store.transaction():
            self._require(uid, if_match)
            given = draft.put()
            tag = self._tag(uid)
        self._changed("Diagnosis written", draft.studies)
        return self._state(given), tag

    def erase(self, uid: str, if_match: str | None) -> None:
        studies = self._stored(uid)
        with self._store.transaction():
            self._require(uid, if_match)
            self._store.delete(uid)
        self._changed("Diagnosis erased", studies)
        self._store.wipe_log()

    def write_rows(self, rows: Sequence[Row], *, dry_run: bool) -> list[Written]:
        results: dict[int, Written] = {}
        drafts: dict[int, Draft] = {}
        taken: set[tuple[str, str]] = set()
        for place, row in enumerate(rows):
            try:
                if not {"Labels", "Text"} & row.model_fields_set:
                    raise _BadRow("It has neither Labels nor Text")
                uid, named = self._study_for(row)
                draft = self._draft(uid, row, named)
                if draft.place in taken:
                    raise _BadRow("An earlier row is for the same study")
                taken.add(draft.place)
                drafts[place] = draft
            except _BadRow as error:
                results[place] = Written(StudyInstanceUID=None, State="Refused", Reason=str(error))
        givens = {place: draft.given for place, draft in drafts.items()}
        if not dry_run:
            with self._store.transaction():
                for place, draft in drafts.items():
                    givens[place] = draft.patch(rows[place].model_fields_set)
            self._changed("Diagnoses written", [s for d in drafts.values() for s in d.studies])
        results |= {place: self._state(given) for place, given in givens.items()}
        return [results[place] for place in range(len(rows))]

    def listed(self, uid: str) -> list[Listed] | None:
        """Oldest first. None if the study is stored but the caller may not read it."""
        if not self._readable(uid) and self._sources.studies(uid):
            return None
        items: list[Listed] = []
        for given in (records := self._store.get(uid)):
            item = Listed.model_validate(dict(self._state(given)) | _fields(given))
            if given.owner and (item.State == "Conflict" or len(records) > 1):
                # Or importing an export would hand it to whoever has the UID.
                item.PatientID = given.whose or UNKNOWN_PATIENT
            superseded = item.State == "Shown" and any(newer.State == "Shown" for newer in items)
            items += [] if superseded else [item]
        return items[::-1]

    def _draft(self, uid: str, diagnosis: Diagnosis, named: Any = None) -> Draft:
        studies = self._stored(uid)
        # Orthanc also stores studies whose UIDs break the standard.
        if not _PROPER_UID.fullmatch(uid) and not any(self._caller.study(s["ID"]) for s in studies):
            raise _BadRow("This is no StudyInstanceUID, which has only digits and dots")
        return Draft.of(_given(uid, diagnosis), studies, named, self._store, self._sources)

    def _study_for(self, row: Row) -> tuple[str, Any]:
        """The UID, and the study if the accession number names it."""
        uid, accession = row.StudyInstanceUID, row.AccessionNumber
        if uid:
            studies = self._readable(uid) if accession else []
            stated = [s["MainDicomTags"].get("AccessionNumber", "").strip() for s in studies]
            if any(stated) and accession not in stated:
                raise _BadRow("The study with this UID has another accession number")
            return uid, studies[stated.index(accession)] if stated.count(accession) == 1 else None
        if not accession:
            raise _BadRow("It needs a StudyInstanceUID or an AccessionNumber")
        # All studies count, readable or not: the one that the caller sees may be the wrong one.
        matches = self._caller.find("AccessionNumber", accession)
        studies = list(filter(None, map(self._caller.study, matches)))
        if not studies or len(matches) > 1:
            fits = "several studies" if studies else "no study"
            raise _BadRow(f"The accession number fits {fits}")
        return uid_of(studies[0]), studies[0]

    def _state(self, given: Given) -> Written:
        studies = self._readable(given.study_uid)
        conflict = self._sources.conflict(given, studies[0]) if studies else None
        state: State = "Conflict" if conflict else "Shown" if studies else "Waiting"
        return Written(StudyInstanceUID=given.study_uid, State=state, Reason=conflict)

    def _readable(self, uid: str) -> list[Any]:
        return list(filter(None, map(self._caller.study, self._sources.studies(uid))))

    def _stored(self, uid: str) -> list[Any]:
        found = (self._archive.get(f"/studies/{study}") for study in self._sources.studies(uid))
        return list(filter(None, found))

    def _tag(self, uid: str) -> str:
        return next((f'"{given.revision}"' for given in self._store.get(uid)), _NO_RECORD)

    def _require(self, uid: str, if_match: str | None) -> None:
        if if_match is None:
            return
        # A proxy that compresses makes an ETag weak.
        wanted = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
        tag = self._tag(uid)
        if tag.strip('"') not in wanted and not (tag != _NO_RECORD and "*" in wanted):
            raise ApiError(412, "Changed", "The diagnosis has changed since it was read.")

    def _changed(self, what: str, resources: list[Any]) -> None:
        """The write is acknowledged even if the catalogue has to catch up later."""
        studies = [resource["ID"] for resource in resources]
        logger.info("%s %s", what, json.dumps({"User": self._caller.user, "Studies": studies}))
        try:
            self._librarian.refresh(studies)
        except Trouble:
            self._librarian.changed(studies)


def _given(uid: str, diagnosis: Diagnosis) -> Given:
    labels = (re.sub(r"[\0- ]+", " ", label).strip() for label in diagnosis.Labels)
    return Given(uid, distinct(filter(None, labels)), diagnosis.Text, diagnosis.PatientID or "")


def _fields(given: Given) -> dict[str, object]:
    return {"Labels": list(given.labels), "Text": given.text, "PatientID": given.patient_id or None}
