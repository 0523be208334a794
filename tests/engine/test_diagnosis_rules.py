"""Which note a write replaces or erases, and where a note goes when its study does."""

import itertools

import pytest

from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import notes
from tests.engine.site import give, shown_with
from tests.engine.stepped import image


def test_a_purge_erases_the_absent_alone_with_their_history(engine, orthanc):
    present, absent = orthanc.store(image("P1", "1.1")), orthanc.store(image("P2", "1.2"))
    for uid, text in itertools.product(["1.1", "1.2"], ["first", "second"]):
        give(engine, uid, f"{text}-of-{uid}")
    orthanc.delete(absent.study)
    assert engine.purge(0) == 1
    assert shown_with(engine, present.study) == {"second-of-1.1"}
    assert b"-of-1.2" not in (engine.folder / "diagnoses" / "diagnoses.sqlite").read_bytes()


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_purge_straight_after_a_move_erases_nothing(engine, orthanc, is_merged):
    source, target = (
        orthanc.store(image(*place)).study for place in [("P1", "1.1"), ("P2", "1.2")]
    )
    give(engine, "1.1", "gout")
    if is_merged:
        orthanc.merge(target, source)
    else:
        target = orthanc.modify(source)
        orthanc.delete(source)
    assert engine.purge(0) == 0
    assert shown_with(engine, target) == {"gout"}


def test_a_stale_revision_writes_nothing_and_an_old_one_can_be_restored(engine, orthanc):
    study = orthanc.store(image()).study
    first, second = (give(engine, "1.1", text).version.revision for text in ("first", "second"))
    with pytest.raises(ApiError, match="has changed"):
        notes.restore(engine.access(), "1.1", first, {first})
    assert shown_with(engine, study) == {"second"}
    notes.restore(engine.access(), "1.1", first, {second})
    versions = notes.history(engine.access(), notes.open_case(engine.access(), "1.1"))
    assert [version.text for version in versions] == ["first", "second", "first"]


def test_a_joined_diagnosis_keeps_the_check_of_its_patient(engine, orthanc):
    source, target = orthanc.store(image("P1", "1.1")), orthanc.store(image("P1", "1.2"))
    give(engine, "1.1", "checked", "P1")
    give(engine, "1.2", "unchecked")
    orthanc.merge(target.study, source.study)
    engine.settle()
    assert shown_with(engine, target.study) == {"checked", "unchecked"}
    other_patient = orthanc.modify(target.study, PatientID="P2")
    orthanc.delete(target.study)
    engine.settle()
    assert shown_with(engine, other_patient) == set()


def test_a_diagnosis_does_not_follow_to_a_copy_of_an_anonymised_study(engine, orthanc):
    original = orthanc.store(image()).study
    give(engine, "1.1", "gout")
    anonymised = orthanc.modify(original, anonymise=True, PatientID="anonymous")
    renamed = orthanc.modify(anonymised, PatientID="subject 7")
    orthanc.delete(original)
    engine.settle()
    assert shown_with(engine, anonymised) == shown_with(engine, renamed) == set()


@pytest.mark.parametrize("kind", ["diagnoses", "reports"])
@pytest.mark.parametrize("was_shown", [False, True])
def test_another_patients_record_is_erased_only_by_naming_them(site, kind, was_shown):
    def write(text, patient):
        if kind == "reports":
            return site.send(text, AccessionNumber=None, StudyInstanceUID="1.1", PatientID=patient)
        return give(site.engine, "1.1", text, patient)

    away = site.store() if was_shown else None
    write("thymoma", "" if away else "P1")
    site.delete(away)
    other = site.store("P2")
    write("lipoma", "P2")
    assert [site.client.delete(f"/cbir/{kind}/1.1").status_code for _ in range(2)] == [200, 409]
    site.delete(other)
    back = site.store()
    assert site.shown(back) == ["thymoma"]
    site.delete(back)
    site.store("P2")
    assert site.client.delete(f"/cbir/{kind}/1.1?PatientID=P1").status_code == 200
    assert site.client.get(f"/cbir/admin/{kind}").json()["Items"] == []


def test_a_mistyped_patient_id_is_cleared_by_giving_the_same_again(site):
    site.store()
    for text, patient in ("gout", "P7"), ("for another", "P2"), ("gout", "P1"):
        give(site.engine, "1.1", text, patient)
    withheld = site.client.get("/cbir/admin/diagnoses?state=Conflict").json()["Items"]
    assert [each["Text"] for each in withheld] == ["for another"]
