"""A saved finding stays on its pixels, and is neither lost nor shown to the wrong reader."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from cbir_core.pixels.framing import Box
from cbir_core.search import Example, Query, search
from orthanc_cbir.engine.api.schemas.findings import ExportedFinding
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import access, findings
from orthanc_cbir.engine.records.file import StoreLost, check_store
from orthanc_cbir.engine.records.findings import FindingSubmission
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.request import Search
from tests.engine.memory_orthanc import caller_of
from tests.engine.stepped import SteppedEngine, features_of, image

REGION = Box(0.25, 0.5, 0.5, 0.25)


def save(engine, file, labels=("nodule",), text="spiculated", **more):
    sent = FindingSubmission(file.id, None, REGION, labels, text, **more)
    return findings.save(engine.access(), sent).id


def opened(engine, finding):
    found, record = findings.open_finding(access := engine.access(), finding)
    mask = access.masker(engine.archive.study(found.study))
    return SimpleNamespace(finding=found, versions=access.store.history(record), mask=mask)


def refusal(call, *arguments):
    with pytest.raises(ApiError) as raised:
        call(*arguments)
    return raised.value.status, str(raised.value)


def holder(engine, finding):
    engine.settle()
    found = engine.cases.findings.get(finding)
    return found and engine.orthanc.files[found.instance]


@pytest.fixture
def file(orthanc, engine):
    files = [orthanc.store(image(number=n, PixelSpacing=r"2\3")) for n in (1, 2, 3)]
    engine.settle()
    return files[1]


def test_it_is_stored_once_with_its_size_and_announced(engine, file):
    told = []
    engine.cases.finding_listeners.append(told.extend)
    finding = save(engine, file)
    assert told == [file.study] and save(engine, file) == finding
    engine.restart()
    [found] = engine.cases.findings.of_study(file.study)
    assert (found.id, found.instance, found.region) == (finding, file.id, REGION)
    assert found.size_mm == (12, 4)


def test_its_digest_never_changes_between_releases(engine, file):
    record = engine.access().store.finding(save(engine, file))
    assert record.anchor.digest == "da7193831f36158ce98ba9870dcd269d"


def test_changes_are_kept_and_can_be_undone(engine, file):
    finding = save(engine, file)
    caller, first = engine.access(), opened(engine, finding).versions[0].revision
    change = FindingSubmission(region=Box(0, 0, 1, 1), labels=["mass"])
    findings.put(caller, finding, change, {first})
    assert refusal(findings.put, caller, finding, change, {first})[0] == 412
    assert refusal(findings.put, caller, finding, replace(change, frame=1), None)[0] == 400
    assert opened(engine, finding).finding.size_mm == (24, 16)
    findings.restore(caller, finding, first, None)
    assert [v.labels for v in opened(engine, finding).versions] == [
        ("nodule",),
        ("mass",),
        ("nodule",),
    ]
    assert opened(engine, finding).finding.region == REGION
    findings.erase(caller, finding, None)
    assert b"spiculated" not in (engine.folder / "diagnoses/diagnoses.sqlite").read_bytes()


@pytest.mark.parametrize("level", ["study", "series", "id"])
def test_a_forbidden_one_is_like_an_unknown_one(engine, orthanc, file, level):
    finding = save(engine, file)
    orthanc.forbidden.add(getattr(file, level))
    for call, *rest in (
        (findings.open_finding,),
        (findings.put, FindingSubmission(), None),
        (findings.restore, "", None),
        (findings.erase, None),
    ):
        answers = {refusal(call, engine.access(), each, *rest) for each in (finding, "none")}
        assert len(answers) == 1 and answers.pop()[0] == 404
    assert refusal(save, engine, file)[0] == 404
    assert engine.access().is_forbidden(engine.access().store.finding(finding))


def test_it_waits_for_its_pixels_and_is_never_shown_on_others(engine, orthanc, file):
    finding = save(engine, file)
    orthanc.store(image(number=2, pixels="others"))
    assert engine.cases.findings.get(finding) is None, "even before the change is seen"
    assert holder(engine, finding) is None
    for gone in file.id, file.study:
        orthanc.delete(gone)
        assert holder(engine, finding) is None
        orthanc.store(file.dataset)
        assert holder(engine, finding).id == file.id


@pytest.mark.parametrize("restarts", [False, True])
def test_it_follows_modify_and_merge(engine, orthanc, file, restarts):
    finding, copy = save(engine, file), orthanc.modify(file.study, PatientID="P2")
    assert holder(engine, finding) == file
    target = orthanc.store(image("P3", "1.3", 2)).study
    for change, expected in (
        (lambda: orthanc.delete(file.study), copy),
        (lambda: orthanc.merge(target, copy), target),
    ):
        change()
        if restarts:
            engine.restart()
        found = holder(engine, finding)
        assert (found.study, found.dataset.PixelData) == (expected, file.dataset.PixelData)


def test_an_anonymised_copy_does_not_get_it(engine, orthanc, file):
    finding = save(engine, file)
    orthanc.modify(file.study, anonymise=True, PatientID="anonymous")
    orthanc.delete(file.study)
    assert holder(engine, finding) is None


def test_a_corrected_patient_keeps_it_masked_unless_it_was_given_for_the_old_one(engine, orthanc):
    file = orthanc.store(image(PatientName="Quigley^Ann"))
    free, checked = save(engine, file, text="Quigley"), save(engine, file, patient_id="P1")
    findings.put(engine.access(), checked, FindingSubmission(text="x"), None)
    orthanc.modify(file.study, PatientID="P2", PatientName="Roe^Jo", StudyInstanceUID="1.1")
    orthanc.delete(file.study)
    assert holder(engine, free).dataset.PatientID == "P2" and holder(engine, checked) is None
    assert "Quigley" not in opened(engine, free).mask("Quigley")
    assert refusal(opened, engine, checked)[0] == 409
    findings.put(engine.access(), checked, FindingSubmission(), None)
    assert holder(engine, checked)


def test_a_store_of_findings_alone_is_missed(engine, file):
    save(engine, file)
    assert check_store(engine.folder) == 1
    (engine.folder / "diagnoses").rename(engine.folder / "elsewhere")
    with pytest.raises(StoreLost):
        check_store(engine.folder)


def test_an_export_is_put_back_before_its_images(engine, orthanc, file, tmp_path_factory):
    finding, caller = save(engine, file), caller_of(orthanc, "administrator")
    exported = ExportedFinding.of(engine.access().store.finding(finding))
    before = opened(engine, finding)
    orthanc.delete(file.study)
    other = SteppedEngine(orthanc, tmp_path_factory.mktemp("other"))
    records = [ExportedFinding.model_validate_json(exported.model_dump_json()).parsed(caller.user)]
    for change in "Added", "Unchanged":
        assert findings.import_all(other.access(), records, dry_run=False)[0][1] == change
    orthanc.store(file.dataset)
    assert holder(other, finding)
    after = opened(other, finding)
    other.close()
    assert after.finding == before.finding
    assert after.versions[0].signature.author == "radiologist"


def test_its_words_are_found_masked_and_only_while_it_is_shown(engine, orthanc):
    file = orthanc.store(image(PatientName="Quigley^Ann"))
    orthanc.store(image(number=2, PatientName="Quigley^Ann"))
    save(engine, file, text="Quigley has a spiculated one")
    engine.restart()
    engine.walk()
    engine.settle()
    index = engine.texts.index
    assert index.matching("nodules") and index.matching("spiculated")
    assert len(index.diagnosed(["Nodule"])) == 1 and not index.matching("Quigley")
    assert not (len(index.diagnosed([])) or index.labelled(9)), "it is no diagnosis"
    orthanc.delete(file.id)
    engine.settle()
    assert not (index.matching("spiculated") or len(index.diagnosed(["nodule"])))


@pytest.mark.parametrize("asked", [{"text": "spiculated"}, {"labels": ["nodule"]}])
def test_its_words_match_only_for_those_who_may_read_its_image(engine, orthanc, file, asked):
    def hits():
        index = engine.generation.index
        hit_filter = HitFilter(
            Search([], **asked),
            caller_of(orthanc),
            Freshness(engine.generation, lambda _: None, engine.cases.findings, None),
            QueryExclusions(engine.archive, index, [], engine.settings.identifies),
            *(engine.reader(), 3600),
        )
        query = Query([Example(features_of([b""]), ["CT"])])
        return search(index, query, 9, hit_filter=hit_filter).hits

    holder(engine, save(engine, file))
    assert hits()
    orthanc.forbidden.add(file.id)
    assert not hits()


def test_past_the_limit_one_can_be_changed_but_none_added(engine, file, monkeypatch):
    monkeypatch.setattr(access, "MOST_RECORDS", 2)
    rows = [FindingSubmission(file.id, 0, REGION._replace(x=x), ["a"]) for x in (0.1, 0.2, 0.3)]
    *_, refused, changed = findings.patch_all(engine.access(), [*rows, replace(rows[0], text="b")])
    assert "may have 2 saved findings" in str(refused) and changed[1] == "Replaced"


def test_only_one_whose_image_is_gone_is_purged(engine, orthanc, file):
    others = [each for each in orthanc.under(file.study) if each != file]
    gone, kept, overwritten = (save(engine, each) for each in (file, *others))
    orthanc.delete(file.id)
    orthanc.store(image(number=3, pixels="others"))
    engine.settle()
    assert [engine.purge(days) for days in (None, 1, 0, 0)] == [0, 0, 1, 0]
    orthanc.store(file.dataset)
    orthanc.store(others[1].dataset)
    assert [bool(holder(engine, each)) for each in (gone, kept, overwritten)] == [False, True, True]
