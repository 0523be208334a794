"""Which labels a study has from its reports, and which of them are learnt."""

import pytest

from cbir_core.text.reports import Code, Report, Status
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records.record import Subject
from orthanc_cbir.engine.records.reports import SentReport
from orthanc_cbir.engine.text.index import label_key
from tests.engine.memory_orthanc import caller_of
from tests.engine.site import give
from tests.engine.stepped import image


def send(engine, uid, text, *codes, status=Status.FINAL):
    sent = SentReport(Report(text, codes, status), Subject(uid))
    engine.cases.intake.write(caller_of(engine.orthanc), [sent])
    engine.settle()


def reported(engine, uid, text, *codes, **tags):
    study = engine.orthanc.store(image(f"P{uid}", uid, **tags)).study
    engine.settle()
    send(engine, uid, text, *codes)
    return study


def shown(engine, study):
    return engine.reader().read_labels(engine.archive.study(study))


def learnt(engine):
    studies = engine.texts.index.labelled(9, engine.cases.excluded.excluded)
    return [(set(each.labels), each.is_read) for each in studies]


def keys(*labels):
    return set(map(label_key, labels))


def test_codes_and_affirmed_findings_are_labels_until_the_report_is_cancelled(engine):
    text = "History: pneumonia.\nFindings: Cardiomegaly. No pneumothorax. Possible nodule."
    study = reported(engine, "1.1", text, Code("ICD", "I50", "Failing heart"), Code("", "X1", ""))
    assert shown(engine, study) == ["Failing heart", "X1", "Cardiomegaly"]
    assert learnt(engine) == [(keys(*shown(engine, study)), True)]
    assert len(engine.texts.index.diagnosed(["cardio*"])) == 1
    send(engine, "1.1", "", status=Status.CANCELLED)
    assert (
        shown(engine, study) == learnt(engine) == engine.texts.index.commonest_read_labels(9) == []
    )


def test_recorded_labels_are_learnt_alone_and_first_and_a_note_is_not_read(engine):
    reported(engine, "1.1", "Cardiomegaly.")
    study = reported(engine, "1.2", "Cardiomegaly.")
    give(engine, "1.2", "Note the pneumothorax.", labels=["Ebstein"])
    engine.settle()
    assert shown(engine, study) == ["Cardiomegaly"]
    assert learnt(engine) == [(keys("Ebstein"), False), (keys("Cardiomegaly"), True)]


def test_a_name_is_no_label(engine):
    study = reported(
        engine, "1.1", "Mr Glioma is well.", Code("", "1", "Mr Glioma"), PatientName="Glioma^Al"
    )
    assert shown(engine, study) == ["Mr ***"]
    assert engine.texts.index.commonest_read_labels(9) == [("Mr ***", 1)]


def test_an_exclusion_lasts_and_has_no_study_read_again(engine):
    study = reported(engine, "1.1", "Cardiomegaly. Sinusitis.")
    reported(engine, "1.2", "Sinusitis.")
    engine.cases.excluded.change(["SINUSITIS"], [])
    assert engine.texts.pending == 0 and learnt(engine) == [(keys("Cardiomegaly"), True)]
    with pytest.raises(ApiError, match="At most"):
        engine.cases.excluded.change(["Cardiomegaly", *map(str, range(10_000))], [])
    engine.restart()
    assert shown(engine, study) == ["Cardiomegaly"]
    assert engine.texts.index.commonest_read_labels(9) == [("Sinusitis", 2), ("Cardiomegaly", 1)]
    engine.cases.excluded.change([], ["Sinusitis"])
    assert shown(engine, study) == ["Cardiomegaly", "Sinusitis"]
