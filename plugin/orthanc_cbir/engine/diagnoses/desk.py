"""The diagnoses as one caller may read and write them."""

import contextlib
import datetime
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orthanc_cbir.engine.background import Trouble
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses import sources
from orthanc_cbir.engine.diagnoses.drafts import Change, Draft
from orthanc_cbir.engine.diagnoses.forms import (
    BySource,
    Diagnosis,
    History,
    Listed,
    PastVersion,
    Record,
    Row,
    State,
    Written,
    WrittenRow,
)
from orthanc_cbir.engine.diagnoses.masking import Masker
from orthanc_cbir.engine.diagnoses.sources import SEVERAL_PATIENTS, UNKNOWN_PATIENT, uid_of
from orthanc_cbir.engine.diagnoses.store import Given, Signature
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
        tag = self._tag(uid)  # first, so that a write in between makes it stale and not the text
        study, diagnosis = self._shown(uid)
        if not (diagnosis.labels or diagnosis.text):
            etag = {"ETag": tag} if diagnosis.given else None
            raise ApiError(404, "NoDiagnosis", "The study has no diagnosis.", etag)
        hide, own = self._sources.anonymiser(study), None
        if given := diagnosis.given:
            hidden = _masked(given.labels, given.text, hide)
            own = Diagnosis.model_construct(**dict(hidden), PatientID=given.patient_id or None)
        return Record(
            **dict(_masked(diagnosis.labels, diagnosis.text, hide)),
            Masked=_masked(diagnosis.labels, diagnosis.text, diagnosis.mask),
            Sources=BySource(
                Given=own, Reports=hide(diagnosis.reports), OrthancLabels=diagnosis.tagged
            ),
        ), tag

    def history(self, uid: str) -> History:
        study, diagnosis = self._shown(uid)
        versions = self._store.history(diagnosis.given) if diagnosis.given else []
        hide = self._sources.anonymiser(study)
        return History(
            Versions=[
                PastVersion(
                    Revision=version.revision,
                    Author=version.signature.author,
                    Time=version.signature.time,
                    EnteredBy=version.signature.entered_by,
                    Current=place == 0,
                    **dict(_masked(version.labels, version.text, hide)),
                    Masked=_masked(version.labels, version.text, diagnosis.mask),
                )
                for place, version in enumerate(versions)
            ]
        )

    def restore(self, uid: str, revision: str, if_match: str | None) -> tuple[Written, str]:
        """Write an earlier version again, as the newest."""
        given = self._shown(uid)[1].given
        for version in self._store.history(given) if given else []:
            if given and version.revision == revision:
                old = Diagnosis.model_construct(
                    Labels=list(version.labels), Text=version.text, PatientID=given.patient_id
                )
                return self.write(uid, old, if_match)
        raise ApiError(404, "UnknownRevision", "The diagnosis has no such version.")

    def write(self, uid: str, diagnosis: Diagnosis, if_match: str | None) -> tuple[Written, str]:
        try:
            draft = self._draft(uid, diagnosis, self._writable(uid))
        except _BadRow as error:
            raise ApiError(400, "BadRequest", f"{error}.") from None
        with self._store.transaction():
            self._require(uid, if_match)
            change = draft.put()
            tag = self._tag(uid)
        self._changed("Diagnosis written", draft.studies)
        with contextlib.suppress(Trouble):  # it stays due
            self._librarian.moves.take_fingerprints([draft.study["ID"]] if draft.study else [])
        return self._state(change.after, draft.studies), tag

    def erase(self, uid: str, if_match: str | None) -> None:
        studies = self._writable(uid)
        with self._store.transaction():
            self._require(uid, if_match)
            self._store.delete(uid)
            if not studies:  # otherwise, those that its reports hold are still needed
                self._sources.identities.delete(uid)
        self._changed("Diagnosis erased", studies)

    def write_rows(self, rows: Sequence[Row], *, dry_run: bool) -> list[WrittenRow]:
        results: dict[int, WrittenRow] = {}
        drafts: dict[int, Draft] = {}
        taken: set[tuple[str, str]] = set()
        for place, row in enumerate(rows):
            try:
                draft = self._row_draft(row)
                if draft.place in taken:
                    raise _BadRow("An earlier row is for the same study")
                taken.add(draft.place)
                drafts[place] = draft
            except _BadRow as error:
                reason = str(error)
                results[place] = WrittenRow(StudyInstanceUID=None, State="Refused", Reason=reason)
        with contextlib.nullcontext() if dry_run else self._store.transaction():
            changes = {
                place: draft.patch(rows[place].model_fields_set, dry_run=dry_run)
                for place, draft in drafts.items()
            }
        if not dry_run:
            self._changed("Diagnoses written", [s for d in drafts.values() for s in d.studies])
        results |= {place: self._receipt(changes[place], draft) for place, draft in drafts.items()}
        return [results[place] for place in range(len(rows))]

    def listed(self, uid: str) -> list[Listed] | None:
        """Oldest first. None if the study is stored but the caller may not read it."""
        if (studies := self._permitted(uid)) is None:
            return None
        items: list[Listed] = []
        for given in (records := self._store.get(uid)):
            item = Listed.model_validate(dict(self._state(given, studies)) | _fields(given))
            if given.owner and (item.State == "Conflict" or len(records) > 1):
                # Or importing an export would hand it to whoever has the UID.
                item.PatientID = given.whose or UNKNOWN_PATIENT
            superseded = item.State == "Shown" and any(newer.State == "Shown" for newer in items)
            items += [] if superseded else [item]
        return items[::-1]

    def _shown(self, uid: str) -> tuple[Any, sources.Diagnosis]:
        """The study, and its diagnosis as it was written."""
        studies = self._readable(uid)
        if not studies:
            raise unknown("study")
        diagnosis = self._librarian.diagnosis(studies[0], self._caller, as_written=True)
        if (diagnosis.conflict and not diagnosis.given) or len(studies) > 1:
            reason = diagnosis.conflict or SEVERAL_PATIENTS
            raise ApiError(409, "DiagnosisWithheld", f"{reason}, so the diagnosis is withheld.")
        return studies[0], diagnosis

    def _row_draft(self, row: Row) -> Draft:
        if not {"Labels", "Text"} & row.model_fields_set:
            raise _BadRow("It has neither Labels nor Text")
        uid, named = self._study_for(row)
        if (studies := self._permitted(uid)) is None:
            raise _BadRow(str(unknown("study")).rstrip("."))
        return self._draft(uid, row, studies, named)

    def _draft(
        self, uid: str, diagnosis: Diagnosis, studies: list[Any], named: Any = None
    ) -> Draft:
        row = diagnosis if isinstance(diagnosis, Row) else Row()
        # Orthanc also stores studies whose UIDs break the standard.
        if not (_PROPER_UID.fullmatch(uid) or studies or row.Verbatim or self._store.get(uid)):
            raise _BadRow("This is no StudyInstanceUID, which has only digits and dots")
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        signature = Signature(self._caller.user, now)
        if {"Author", "Time"} & row.model_fields_set:
            # A null says that it is not known.
            time = row.Time if "Time" in row.model_fields_set else now
            signature = Signature(row.Author, time, entered_by=self._caller.user)
        given = replace(_given(uid, diagnosis), signature=signature)
        return Draft.of(given, studies, named, self._store, self._sources)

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

    def _state(self, given: Given, studies: list[Any]) -> Written:
        conflict = SEVERAL_PATIENTS if len(studies) > 1 else None
        if len(studies) == 1:
            conflict = self._sources.mismatch(given, studies[0])
        state: State = "Conflict" if conflict else "Shown" if studies else "Waiting"
        return Written(StudyInstanceUID=given.study_uid, State=state, Reason=conflict)

    def _receipt(self, change: Change, draft: Draft) -> WrittenRow:
        receipt = WrittenRow(**dict(self._state(change.after, draft.studies)), Change="Added")
        if before := change.before:
            receipt.Change = "Unchanged" if before.says_the_same(change.after) else "Replaced"
            if receipt.Change == "Replaced" and draft.study:
                hide = self._sources.anonymiser(draft.study)
                receipt.Replaced = _masked(before.labels, before.text, hide)
        return receipt

    def _readable(self, uid: str) -> list[Any]:
        return list(filter(None, map(self._caller.study, self._sources.studies(uid))))

    def _permitted(self, uid: str) -> list[Any] | None:
        """All studies with this UID, or None if the caller may not read one of them."""
        seen = {study: self._caller.study(study) for study in self._sources.studies(uid)}
        refused = (study for study, resource in seen.items() if not resource)
        if any(self._archive.get(f"/studies/{study}") for study in refused):
            return None
        return list(filter(None, seen.values()))

    def _writable(self, uid: str) -> list[Any]:
        if (studies := self._permitted(uid)) is None:
            raise unknown("study")
        return studies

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
    return {
        "Labels": list(given.labels),
        "Text": given.text,
        "PatientID": given.patient_id or None,
        "Author": given.signature.author,
        "Time": given.signature.time,
    }


def _masked(labels: Sequence[str], text: str, mask: Masker) -> Excerpt:
    return Excerpt(Labels=list(map(mask.label, labels)), Text=mask(text))
