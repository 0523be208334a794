"""Lets the archive choose among a record's names, and follows corrected and merged PatientIDs."""

from collections.abc import Callable
from dataclasses import replace

from cbir_core.text.masking import Identity
from cbir_core.text.words import fold
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.identities import IdentityStore
from orthanc_cbir.engine.records.record import Kind, Record
from orthanc_cbir.engine.records.subject import Claimant, place


def claimants(
    record: Record, studies: Studies, is_hidden: Callable[[Study], bool] = lambda _: False
) -> list[Claimant]:
    """Fetch the stored studies that a record may be for, as if the hidden ones were absent."""
    subject, owner = record.subject, record.owner
    if record.anchor:  # its pixels have decided
        found = [studies.study(owner.study)] if owner and record.anchor.file else []
    else:
        found = [
            *studies.with_uid(subject.study_uid),
            *studies.with_uid(owner.uid if owner else ""),
        ]
        own = studies.with_number(subject.accession_number, subject.patient_id)
        found += studies.with_number(subject.accession_number) if all(map(is_hidden, own)) else own
    return [
        claimant(study, studies, bool(owner and owner.uid == study.uid and owner.study != study.id))
        for study in dict.fromkeys(filter(None, found))
        if not is_hidden(study)
    ]


def claimant(study: Study, studies: Studies, with_series: bool = True) -> Claimant:
    series = studies.series(study.id) if with_series else []
    return Claimant(study, studies.patient_of(study), [each.uid for each in series])


def renamed(
    record: Record,
    studies: Studies,
    identities: IdentityStore,
    is_hidden: Callable[[Study], bool] = lambda _: False,
) -> Record:
    """Give a record whose subject fits no study another of its names, if just one patient's fit."""

    def fits(named: Record) -> bool:
        return bool(place(replace(named, hold=None), claimants(named, studies, is_hidden)).shown)

    subject, owner = record.subject, record.owner
    if not subject.patient_id or fits(record):
        return record
    names = [subject, *record.candidates]
    names += [replace(n, patient_id=p) for n in names for p in identities.merged_with(n.patient_id)]
    if owner:  # it has found its study, and only that study's patient can change
        patients = [each.patient_id for each in names]
        # A RIS gives the PatientID as an address. On other records it is a check, which must hold.
        for heir in claimants(record, studies, is_hidden) if record.kind is Kind.REPORT else ():
            formers = (each for each in identities.of(owner.uid) if subject.patient_id in each.ids)
            if heir.succeeds(owner) and any(_is_same_person(f, heir.study) for f in formers):
                patients.append(heir.study.patient_id)
        names = [replace(subject, patient_id=each) for each in filter(None, patients)]
    fitting = [name for name in dict.fromkeys(names) if fits(replace(record, subject=name))]
    if len({name.patient_id for name in fitting}) != 1:
        return record
    others = dict.fromkeys(name for name in (subject, *record.candidates) if name != fitting[0])
    return replace(record, subject=fitting[0], candidates=tuple(others))


def _is_same_person(former: Identity, study: Study) -> bool:
    """Tell a corrected PatientID from images that were filed under the wrong person."""
    now = study.identity
    if former.birth_date and now.birth_date:
        return former.birth_date == now.birth_date and not study.anonymized_from
    return fold(former.name) == fold(now.name) != "" and not study.anonymized_from
