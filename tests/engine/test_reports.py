"""The latest valid version of a report shows, with its own patient's studies alone."""

import itertools

import pytest

from cbir_core.text.reports import Report, Status, in_force
from orthanc_cbir.engine.records import access, reports
from orthanc_cbir.engine.records.file import StoreLost, check_store
from orthanc_cbir.engine.records.record import Subject
from orthanc_cbir.engine.records.reports import SentReport
from orthanc_cbir.engine.records.retention import purge
from tests.engine.site import Site, text_of
from tests.engine.stepped import image


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ("P1 F2 P3", ["F2"]),
        ("F1 A2 F3", ["F3"]),
        ("F1 A1", ["A1"]),
        ("P1 F2 C2", []),
        ("F1 C2 P3", ["P3"]),
        ("C1 F2 P3", ["F2"]),
        ("P F1 A", ["A"]),
        ("F F1", ["F1"]),
    ],
)
def test_the_order_of_arrival_decides_nothing(versions, expected):
    """A version is its status's initial, and its year if it has one."""
    status = {each[0]: each for each in Status}
    sent = [
        SentReport(Report(v, (), status[v[0]], v[1:] and f"200{v[1]}"), Subject(), "2020")
        for v in versions.split()
    ]
    for order in itertools.permutations(sent):
        assert [each.report.text for each in in_force(order)] == expected


def test_a_report_waits_for_its_images_and_leaves_the_note_alone(site):
    first = {"Status": "Preliminary", "Issued": "2020-01-01T10:00:00Z", "PatientID": "P1"}
    final = {"Issued": "2020-01-01T13:00:00+02:00", "PatientID": "P1", "Author": "Dr Lee"}
    assert site.send("possible mass", **first)["State"] == "Waiting"
    one, two, stranger = (
        site.store(PatientName="Novak^Eva"),
        site.store(uid="1.2"),
        site.store("P2", "1.3"),
    )
    site.client.put("/cbir/diagnoses/1.1", json={"Text": "note"})
    assert site.send("Novak has a mass", **final)["Change"] == "Replaced"
    assert site.send("possible mass", **first)["Change"] == "Unchanged"
    assert site.shown(one, two, stranger) == ["note\n\nNovak has a mass", "Novak has a mass", ""]
    [masked] = site.client.get("/cbir/diagnoses/1.1").json()["MaskedReports"]
    assert (masked["Text"], masked["Author"]) == ("*** has a mass", "Dr Lee")
    assert (masked["Status"], masked["Issued"]) == ("Final", "2020-01-01T11:00:00+00:00")
    assert site.send(Status="Cancelled", PatientID="P1")["Change"] == "Cancelled"
    assert site.send("Novak has a mass", **final)["Change"] == "Unchanged"
    assert site.shown(one, two) == ["note", ""]


def test_a_replay_does_not_undo_a_correction_without_a_time(site):
    study = site.store()
    changes = [site.send(text)["Change"] for text in ("left", "right", "left")]
    assert (changes, site.shown(study)) == (["Added", "Replaced", "Unchanged"], ["right"])


@pytest.mark.parametrize("keys", [{}, {"ReportID": "R"}])
def test_each_cancellation_without_a_time_hides_what_came_before_it_alone(site, keys):
    study = site.store()
    for text in "pneumonia", "sarcoidosis":
        assert site.send(text, **keys)["Change"] == "Added" and site.shown(study) == [text]
        changes = [site.send(Status="Cancelled", **keys)["Change"] for _ in range(2)]
        assert (changes, site.shown(study)) == (["Cancelled", "Unchanged"], [""])
    assert len(site.client.get("/cbir/admin/reports").json()["Items"]) == 4


@pytest.mark.parametrize("keys", [{}, {"ReportID": "R"}])
def test_each_study_of_one_order_keeps_its_own_report(site, keys):
    chest = site.store(uid="1.2")
    for uid, text in ("1.2", "emphysema"), ("1.1", "meningioma"):
        site.send(text, StudyInstanceUID=uid, PatientID="P1", **keys)
    assert site.shown(chest) == ["emphysema"], "also before the other study has come"
    head = site.store()
    assert site.shown(head, chest) == ["meningioma", "emphysema"]
    assert site.client.delete("/cbir/reports/1.2").status_code == 200
    assert site.shown(head, chest) == ["meningioma", ""]
    site.delete(head)
    assert site.shown(chest) == [""]


def test_a_uid_that_no_study_has_gives_way_to_the_number_if_the_patient_fits(site):
    studies = site.store(), site.store(uid="1.2")
    assert site.send("doubtful", StudyInstanceUID="1.9")["State"] == "Waiting"
    assert site.send(StudyInstanceUID="1.8", PatientID="P1")["State"] == "Shown"
    assert site.shown(*studies) == ["mass", "mass"]


@pytest.mark.parametrize("keys", [{}, {"StudyInstanceUID": "1.1", "PatientID": "P1"}])
def test_a_merge_takes_a_report_along_and_its_later_versions_too(site, keys):
    source, target = site.store(), site.store(uid="1.2", number="A2")
    site.send(**keys)
    site.engine.settle()
    site.orthanc.merge(target, source)
    assert site.engine.purge(0) == 0 and site.shown(target) == ["mass"]
    assert site.send("cyst", **keys)["Change"] == "Replaced" and site.shown(target) == ["cyst"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_report_is_held_until_its_own_sender_may_read_the_study(site, restarts):
    site.orthanc.forbidden.add(study := site.store())
    site.filter(True)
    assert site.send()["State"] == "Waiting"
    site.engine.cases.intake.step()
    assert site.shown(study) == [""]
    site.orthanc.forbidden.clear()
    if restarts:
        site.engine.restart()
        site.serve()
        for user, expected in ("another", ""), ("ris", "mass"):
            site.filter(True, user)
            site.send(AccessionNumber="A2")
            site.engine.cases.intake.step()
            assert site.shown(study) == [expected]
    site.engine.cases.intake.step()
    assert site.shown(study) == ["mass"]


def test_a_broken_study_holds_up_neither_the_feed_nor_the_words_of_others(site):
    broken, sound = site.store(), site.store("P2", "1.2", "A2")
    site.orthanc.broken.add(f"GET /studies/{broken}")
    site.post([{"AccessionNumber": n, "Text": t} for n, t in [("A1", "goitre"), ("A2", "gout")]])
    texts = site.engine.texts
    texts.step()
    assert list(map(texts.index.study_of, texts.index.matching("gout"))) == [sound]
    assert texts.pending == 1 and "fails to give" in texts.problem
    site.orthanc.broken.clear()
    texts.studies_changed([broken])
    assert site.shown(broken) == ["goitre"] and texts.problem is None


def test_past_the_limits_only_a_cancellation_is_taken(site, monkeypatch):
    monkeypatch.setattr(reports, "MOST_VERSIONS", 2)
    monkeypatch.setattr(access, "MOST_RECORDS", 4)
    monkeypatch.setattr(access, "MOST_CHARACTERS_IN_ALL", 20)
    sent = [("a", "1"), ("b", "1"), ("c", "1"), ("d" * 19, "2"), ("e", "3"), ("f", "4"), ("g", "5")]
    reasons = [site.send(text, ReportID=name, PatientID="P1")["Reason"] for text, name in sent]
    assert [bool(each) for each in reasons] == [False, False, True, True, False, False, True]
    assert "2 versions" in reasons[2] and "20 characters" in reasons[3]
    assert site.send(Status="Cancelled", PatientID="P1")["Change"] == "Cancelled"
    assert site.send(PatientID="P2")["Change"] == "Added", "another patient has room of their own"


def test_reports_with_their_own_ids_show_together(site):
    study = site.store()
    for name in "chest", "abdomen", "pelvis":
        site.send(name, ReportID=name)
    site.send(ReportID="pelvis", Status="Cancelled")
    assert site.shown(study) == ["abdomen\n\nchest"]


@pytest.mark.parametrize("patients", [("P1", "P2"), ("", "")])
def test_a_shared_number_without_a_patient_id_reaches_nobody(site, patients):
    site.send()
    studies = [
        site.orthanc.store(image(patient, f"1.{n}", AccessionNumber="A1")).study
        for n, patient in enumerate(patients)
    ]
    assert site.shown(*studies) == ["", ""]
    assert site.send("again")["State"] == "Conflict"
    site.delete(studies[0])
    assert site.shown(studies[1]) == [""]


@pytest.mark.parametrize("leaves", [0, 1])
def test_a_report_returns_only_to_the_patient_it_was_shown_with(site, leaves):
    site.send()
    studies = [site.store()]
    assert site.shown(*studies) == ["mass"]
    studies.append(site.store("P2", "1.2"))
    assert site.shown(*studies) == ["", ""]
    site.delete(studies.pop(leaves))
    assert site.shown(*studies) == ["mass" if leaves else ""]


@pytest.mark.parametrize("key", [{}, {"AccessionNumber": None, "StudyInstanceUID": "1.1"}])
def test_a_report_follows_a_correction_and_never_an_anonymised_copy(site, key):
    original = site.store(PatientName="Novak^Eva")
    site.send("Novak has a mass", **key)
    anonymous = site.orthanc.modify(original, anonymise=True, PatientID="X")
    corrected = site.orthanc.modify(original, PatientID="P9", PatientName="Smith^Eva")
    assert site.shown(original, anonymous, corrected) == ["Novak has a mass", "", ""]
    site.delete(original)
    assert site.shown(anonymous, corrected) == ["", "Novak has a mass"]
    uid = site.orthanc.under(corrected)[0].dataset.StudyInstanceUID
    assert site.client.get(f"/cbir/diagnoses/{uid}").json()["Masked"]["Text"] == "*** has a mass"
    site.send(Status="Cancelled", **key)
    assert site.shown(corrected) == [""]


def test_a_writer_learns_and_changes_nothing_of_a_forbidden_study(site):
    study = site.store()
    site.send(PatientID="P1")
    site.filter(True)
    site.orthanc.forbidden.add(study)
    for keys in {"PatientID": "P1"}, {"PatientID": "P2"}, {"Status": "Cancelled"}:
        assert site.send(**keys) == site.send(**keys, AccessionNumber="unknown")
    assert site.client.delete("/cbir/reports/1.1").status_code == 404
    listed = site.client.get("/cbir/admin/reports").json()["Items"]
    assert "P1" not in [
        i["Report"]["PatientID"] for i in listed if i["Report"]["AccessionNumber"] == "A1"
    ]
    site.orthanc.forbidden.clear()
    assert site.shown(study) == ["mass"]


def test_a_forbidden_study_does_not_show_through_a_shared_number(site):
    site.store()
    site.store("P1", "1.2", "A2")
    site.orthanc.forbidden.add(site.store("P2", "1.3"))
    site.filter(True)
    for keys in {}, {"PatientID": "P1"}, {"PatientID": "P2"}:
        assert site.send(**keys) == site.send(**keys, AccessionNumber="A2")


def test_a_study_that_is_not_read_yet_counts_as_a_second_patient(site):
    first, second = (
        site.orthanc.store(image(f"P{n}", f"1.{n}", AccessionNumber="A1")).study for n in (1, 2)
    )
    site.send()
    site.engine.texts.studies_changed([first])
    for _ in range(3):
        site.engine.texts.step()
    assert not site.engine.texts.index.get(second)
    assert text_of(site.engine, first) == ""


def test_a_forbidden_study_takes_no_report_before_it_is_read(site):
    study = site.orthanc.store(image(AccessionNumber="A1")).study
    site.orthanc.forbidden.add(study)
    site.filter(True)
    assert site.send(PatientID="P1")["State"] == "Waiting"
    site.orthanc.forbidden.clear()
    assert site.shown(study) == [""]


def test_a_name_in_a_code_is_masked(site):
    site.store(PatientName="Novak^Eva")
    site.send(Codes=[{"System": "Eva Novak", "Code": "Novak Eva", "Meaning": "Eva Novak"}])
    site.engine.settle()
    assert "Novak" not in repr(site.client.get("/cbir/diagnoses/1.1").json()["MaskedReports"])
    assert site.engine.texts.index.commonest_read_labels(2) == [("Mass", 1)]


def test_a_batch_names_its_bad_reports_and_asks_for_each_study_once(site):
    site.store()
    asked, good = [], {"AccessionNumber": "A1", "Text": "mass"}
    site.orthanc.after_answer = asked.append
    faults = [{"Status": "Done"}, {"Issued": "soon"}, {"Txet": "x"}, {"AccessionNumber": " "}]
    faults += [{"Text": ""}, {"Text": "x" * 100_001}, {"PDF": "?"}, {"PDF": "AAAA"}]
    outcomes = site.post([*(good | fault for fault in faults), 7, good, good | {"PatientID": "P2"}])
    assert [each["State"] for each in outcomes] == ["Refused"] * 9 + ["Shown", "Conflict"]
    causes = "Status Issued Txet AccessionNumber neither 100000 base64 damaged object"
    for cause, outcome in zip(causes.split(), outcomes, strict=False):
        assert cause in outcome["Reason"]
    assert len(asked) == len(set(asked))
    assert site.client.post("/cbir/reports", json=[good] * 1001).status_code == 413


def test_a_listing_restores_all_versions_with_their_patient(site, tmp_path):
    site.store()
    site.send(Codes=[{"System": "ICD-10", "Code": "C34.1", "Meaning": "Lung cancer"}], ReportID="1")
    site.send("wrong", ReportID="2")
    site.send(Status="Cancelled", ReportID="2")
    site.engine.settle()
    backup = [item["Report"] for item in site.client.get("/cbir/admin/reports").json()["Items"]]
    restored = Site(tmp_path / "restored")
    restored.post(backup)
    assert restored.shown(restored.store("P2", "1.2"), restored.store()) == ["", "mass"]
    record = restored.client.get("/cbir/diagnoses/1.1").json()
    assert record["Reports"][0]["Codes"] == backup[0]["Codes"] != []
    restored.engine.close()


def test_erasure_and_retention_leave_no_text(site, tmp_path):
    site.store()
    gone, kept = site.store("P2", "1.2", "A2"), site.store("P3", "1.3", "A2")
    site.send("erased-words")
    site.send("purged-words", AccessionNumber="A2", PatientID="P2")
    site.send("kept", AccessionNumber="A2", PatientID="P3")
    assert site.client.delete("/cbir/reports/1.1").status_code == 200
    site.delete(gone)
    assert [site.engine.purge(days) for days in (None, 1, 0)] == [0, 0, 1]
    assert site.shown(kept) == ["kept"]
    file = tmp_path / "diagnoses" / "diagnoses.sqlite"
    assert b"-words" not in file.read_bytes()
    file.unlink()
    with pytest.raises(StoreLost):
        check_store(tmp_path)


@pytest.mark.parametrize("images_first", [True, False])
def test_the_archive_chooses_among_the_candidates(site, images_first):
    keys = {"AccessionNumber": "CHEST", "OtherAccessionNumbers": ["A2", "A1"], "ReportID": "R"}
    keys |= {"PatientID": "N7", "OtherPatientIDs": ["P1"]}
    stranger = site.store("P2", "1.2", "A2")
    if images_first:
        site.store()
    assert site.send(**keys)["State"] == ("Shown" if images_first else "Waiting")
    study = site.orthanc.store(image(AccessionNumber="A1")).study
    assert site.shown(stranger, study) == ["", "mass"]
    assert site.send(**keys)["Change"] == "Unchanged"
    site.orthanc.merge(target := site.store(uid="1.3", number="A3"), study)
    assert site.shown(target) == ["mass"]
    site.send(Status="Cancelled", **keys)
    assert site.shown(target) == [""]


def test_other_numbers_need_a_patient_and_two_patients_that_fit_settle_nothing(site):
    studies = site.store(), site.store("P2", "1.2", "A2")
    keys = {"AccessionNumber": "CHEST", "OtherAccessionNumbers": ["A1", "A2"]}
    site.send(**keys)
    site.send(**keys, PatientID="P1", OtherPatientIDs=["P2"])
    assert site.shown(*studies) == ["", ""]


@pytest.mark.parametrize(
    ("change", "follows"),
    [
        ({}, True),
        ({"PatientName": "Smith^Eva"}, True),
        ({"PatientBirthDate": "19990101"}, False),
        ({"PatientName": "Roe^Al", "PatientBirthDate": ""}, False),
    ],
)
def test_a_report_follows_a_corrected_id_but_not_to_another_person(site, change, follows):
    study = site.store(PatientName="Novak^Eva", PatientBirthDate="19600101")
    site.send(PatientID="P1")
    corrected = site.orthanc.modify(study, PatientID="P9", **change)
    site.delete(study)
    assert site.shown(corrected) == ["mass" if follows else ""]
    site.send("cyst", PatientID="P1")
    assert site.shown(corrected) == ["cyst" if follows else ""]


@pytest.mark.parametrize("order", list(itertools.permutations(["report", "images", "merge"])))
@pytest.mark.parametrize(("sent", "stored"), [("P1", "P3"), ("P3", "P1")])
def test_a_merged_patient_takes_their_reports_along(site, order, sent, stored):
    def merge():
        for former, current in ("P1", "P2"), ("P2", "P3"):
            body = {"FormerPatientID": former, "PatientID": current}
            assert site.client.post("/cbir/reports/merge-patient", json=body).status_code == 200

    stranger = site.store("P4", "1.4")
    steps = {
        "report": lambda: site.send(PatientID=sent),
        "images": lambda: site.store(stored),
        "merge": merge,
    }
    done = {step: steps[step]() for step in order}
    assert site.shown(done["images"], stranger) == ["mass", ""]


def test_a_merge_needs_the_right_to_read_both_patients(site):
    site.orthanc.forbidden.add(site.store())
    site.filter(True)
    body = {"FormerPatientID": "P2", "PatientID": "P1"}
    assert site.client.post("/cbir/reports/merge-patient", json=body).status_code == 404


def test_an_addendum_adds_to_its_report_until_that_is_corrected(site):
    study = site.store()
    for text, day, keys, expected in [
        ("phoned", 2, {"Addendum": True}, "phoned"),
        ("mass", 1, {}, "mass\n\nphoned"),
        ("mass  phoned again", 3, {"Addendum": True}, "mass  phoned again"),
        ("cyst", 4, {"Status": "Amended"}, "cyst"),
        ("seen", 5, {"Addendum": True}, "cyst\n\nseen"),
        ("", 6, {"Status": "Cancelled"}, ""),
    ]:
        site.send(text, Issued=f"2020-01-0{day}T00:00:00Z", **keys)
        assert site.shown(study) == [expected]


def test_messages_that_are_sent_again_end_as_they_did(site):
    study = site.store()
    sent = [{"Text": "wrong"}, {"Status": "Cancelled"}, {"Text": "right"}]
    for _ in range(2):
        site.post([each | {"AccessionNumber": "A1", "ReportID": "R"} for each in sent])
        assert site.shown(study) == ["right"]
    assert len(site.client.get("/cbir/admin/reports").json()["Items"]) == 3


@pytest.mark.parametrize("keys", [{"Status": "Cancelled"}, {}])
def test_what_is_merged_in_neither_replaces_nor_cancels_the_studys_own_report(site, keys):
    target, source = site.store(), site.store(uid="1.2", number="A2")
    site.send("cancer")
    site.send("normal", AccessionNumber="A2", **keys)
    site.orthanc.merge(target, source)
    assert site.shown(target) == ["cancer" if keys else "cancer\n\nnormal"]


@pytest.mark.parametrize("keys", [{"ReportID": "R", "Status": "Amended"}, {}])
def test_no_amendment_or_repeat_reaches_a_stranger_who_has_taken_the_number(site, keys):
    first = site.store()
    site.send(ReportID=keys.get("ReportID"))
    site.delete(first)
    stranger = site.store("P2", "1.2")
    assert site.send(**keys)["State"] == "Conflict" and site.shown(stranger) == [""]


def test_a_report_that_awaits_the_orders_next_study_is_neither_erased_nor_purged(site):
    first = site.store()
    for uid in "1.1", "1.2":
        site.send(uid, StudyInstanceUID=uid, PatientID="P1")
    assert site.client.delete("/cbir/reports/1.1").status_code == 200
    site.delete(first)
    assert purge(site.engine.cases.records, 0, spare_awaited=True) == 0
    assert site.shown(site.store(uid="1.2")) == ["1.2"]


def test_a_sender_neither_cancels_on_nor_fills_a_study_that_it_may_not_read(site, monkeypatch):
    monkeypatch.setattr(access, "MOST_RECORDS", 2)
    site.store()
    site.orthanc.forbidden.add(hidden := site.store(uid="1.2"))
    site.send(StudyInstanceUID="1.2", PatientID="P1")
    site.filter(True)
    for keys in {"Status": "Cancelled"}, {"ReportID": "planted"}:
        site.send(PatientID="P1", **keys)
    site.filter(False)
    assert site.send("cyst", ReportID="R", PatientID="P1")["State"] == "Shown"
    site.orthanc.forbidden.clear()
    assert site.shown(hidden) == ["mass\n\ncyst"]


def test_a_purge_passes_over_a_record_whose_study_orthanc_fails_to_give(site):
    broken, gone = site.store(), site.store("P2", "1.2", "A2")
    site.post([{"AccessionNumber": number, "Text": "mass"} for number in ("A1", "A2")])
    site.delete(gone)
    site.orthanc.broken.add(f"GET /studies/{broken}")
    assert site.engine.purge(0) == 1
