"""Reads a study from Orthanc and the records into its document for the text index."""

from dataclasses import replace

from cbir_core.index import number_of
from orthanc_cbir.engine.orthanc.directory import Studies
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.records.access import Records
from orthanc_cbir.engine.records.case import case_of, own_labels
from orthanc_cbir.engine.text.conclusions import Outcome, Reported, most_specific
from orthanc_cbir.engine.text.index import Entry, StudyDocument, TextIndex, label_key
from orthanc_cbir.engine.text.key_images import key_images
from orthanc_cbir.engine.text.words import StudyWords


def stamp_of(study: Study, records: Records, index: TextIndex) -> str:
    """Return a fingerprint of the study, its records and the lexicon. Empty while images arrive."""
    if study.stable_since is None:
        return ""
    stored = [(r.serial, r.version.revision, r.placement) for r in records.store.of_study(study)]
    findings = [(each.id, each.labels, each.text) for each in records.findings.of_study(study.id)]
    labels = own_labels(study.labels, records.label_prefix)
    state = study.stable_since, len(study.series), stored, findings, labels, index.lexicon.version
    return f"{number_of(repr(state)):x}"


def document_of(
    study: Study, studies: Studies, records: Records, index: TextIndex
) -> StudyDocument:
    stamp = stamp_of(study, records, index)  # first, so that a change meanwhile leaves it outdated
    series = studies.series(study.id)
    archived = records.archived.of_series(series)
    case = case_of(study, studies, records.store, archived, records.label_prefix)
    parts = [study.description, *(p for each in series for p in (each.description, each.body_part))]
    description = " ".join(dict.fromkeys(filter(None, parts)))
    findings = [each for each in records.findings.of_study(study.id) if each.labels or each.text]
    notes = "\n".join(text for each in findings for text in (*each.labels, each.text))
    records.identities.remember(study, [archived.text, description, study.accession_number, notes])

    mask, lexicon = records.identities.masker(study), index.lexicon
    masked = {text: mask(text) for text in (*case.texts, archived.text)}
    codes = [mask.label(code.code) for code in case.codes]
    names = [
        *case.labels,
        *(c.meaning for c in case.codes),
        *(x for f in findings for x in f.labels),
    ]
    names = list(map(mask.label, dict.fromkeys(names)))
    texts = [*map(masked.__getitem__, case.texts), *{mask(each.text) for each in findings}]
    words = StudyWords.read(lexicon, texts, names, [mask(description), *codes])
    reported = Reported.of(case, mask, lexicon, lambda text: words.readings[masked[text]])
    marked = most_specific((mask.label(x) for f in findings for x in f.labels), lexicon)
    recorded = most_specific(map(mask.label, case.labels), lexicon)
    # A report on several studies does not say whose series it cites.
    own = [each.report.text for each in case.sent if len(each.placement.shown) < 2]
    citing = [masked[text] for text in (*own, archived.text, case.note.text) if text]
    flagged, key_notes = key_images(studies.archive, series, citing, mask, lexicon)
    entry = Entry(
        stamp=stamp if archived.complete else "",
        revisions=case.revisions,
        findings={part.id for each in findings for part in each.parts or [each]},
        reported=reported,
        reports=masked[archived.text],
        report_instances=list(archived.instances),
        codes=[replace(code, meaning=mask(code.meaning)) for code in archived.codes],
        key_images=flagged,
        key_notes=key_notes,
    )
    return StudyDocument(
        *(studies.patient_of(study), entry, words),
        is_diagnosed=bool(case.labels or case.texts or reported.labels),
        orthanc_labels=case.orthanc_labels,
        names=list(filter(None, [*names, *codes, *reported.labels])),
        label_keys=list(map(label_key, case.labels)),
        outcome=Outcome(recorded or reported.conclusions, reported.is_normal(names, lexicon)),
        finding_labels=marked,
    )
