"""No diagnosis reaches the wrong patient, and none is lost, whatever happens to the studies."""

import copy
import itertools
from dataclasses import dataclass

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from orthanc_cbir.engine.cases.writing import Submission
from orthanc_cbir.engine.errors import ApiError
from tests.engine.memory_orthanc import caller_of
from tests.engine.stepped import EngineMachine, image, runs

PATIENTS, UIDS = st.sampled_from(["P1", "P2"]), st.sampled_from(["1.1", "1.2"])
PICKS = st.integers(0, 5)
has_studies = precondition(lambda self: self.originals())


def shown_with(engine, study):
    caller = caller_of(engine.orthanc)
    return set(engine.cases.reader.of_study(caller, caller.study(study)).text.split())


def give(engine, uid, text, patient=""):
    submission = Submission(uid, [], text, patient)
    return engine.cases.writer.put(caller_of(engine.orthanc), submission, None)[0]


@dataclass(frozen=True)
class Intent:
    """Whom a diagnosis was given for: a PatientID, or else the studies that had its UID."""

    patient: str
    studies: list[str]


class Diagnosing(EngineMachine):
    """Each diagnosis is a word of its own, by which it is traced through joins and histories."""

    def __init__(self):
        super().__init__()
        self.intents, self.kept, self.anonymised = {}, set(), set()
        self.relatives = {}
        """For each study, all that have shared images with it."""
        self.words = (f"word{n}" for n in itertools.count())

    def originals(self):
        return [study for study in self.orthanc.studies if study not in self.anonymised]

    def pick(self, number):
        return self.originals()[number % len(self.originals())]

    def tags(self, study):
        return self.orthanc.under(study)[0].dataset

    def with_uid(self, uid):
        return [s for s in self.orthanc.studies if self.tags(s).StudyInstanceUID == uid]

    def family(self, study):
        return self.relatives.get(study, {study})

    def relate(self, one, other):
        family = self.family(one) | self.family(other)
        self.relatives |= dict.fromkeys(family, family)

    def words_in(self, records):
        versions = (v for record in records for v in self.engine.cases.store.history(record))
        return {word for version in versions for word in version.text.split()}

    def records(self):
        store = self.engine.cases.store
        return [record for uid in store.uids() for record in store.get(uid)]

    @initialize(studies=st.lists(st.tuples(PATIENTS, UIDS), min_size=1, max_size=2))
    def begin(self, studies):
        for patient, uid in studies:
            self.store(patient, uid)
            self.write(uid, "", is_row=False)
        self.settle()

    @rule(patient=PATIENTS, uid=UIDS)
    def store(self, patient, uid):
        self.orthanc.store(image(patient, uid))

    @has_studies
    @rule(number=PICKS)
    def delete(self, number):
        self.orthanc.delete(self.pick(number))

    @has_studies
    @rule(number=PICKS, patient=PATIENTS)
    def correct_patient(self, number, patient):
        files = self.orthanc.under(study := self.pick(number))
        self.orthanc.delete(study)
        for file in files:
            (dataset := copy.deepcopy(file.dataset)).PatientID = patient
            self.relate(study, self.orthanc.store(dataset).study)

    @has_studies
    @rule(number=PICKS, keep=st.booleans())
    def anonymise(self, number, keep):
        study = self.pick(number)
        self.anonymised.add(self.orthanc.modify(study, anonymise=True, PatientID="anonymous"))
        if not keep:
            self.orthanc.delete(study)

    @has_studies
    @rule(number=PICKS, patient=PATIENTS)
    def copy(self, number, patient):
        study = self.pick(number)
        self.relate(study, self.orthanc.modify(study, PatientID=patient))

    @has_studies
    @rule(number=PICKS, into=st.none() | PICKS, then=st.sampled_from(["", "purge", "restart"]))
    def move(self, number, into, then):
        """Modify or merge. What was shown with either study is shown with the one that is left."""
        self.settle()
        source, target = self.pick(number), None if into is None else self.pick(into)
        if source == target:
            return
        both = list(filter(None, [source, target]))
        is_plain = all(len(self.family(study)) == 1 for study in both)
        expected = set().union(*(shown_with(self.engine, study) for study in both))
        if target:
            self.orthanc.merge(target, source)
        else:
            target = self.orthanc.modify(source)
            self.orthanc.delete(source)
        self.relate(source, target)
        if then == "restart":
            self.restart()
        elif then == "purge":
            self.purge(spared=expected if is_plain else set())
        self.settle()
        patients = "", self.tags(target).PatientID
        if is_plain and len(self.with_uid(self.tags(target).StudyInstanceUID)) == 1:
            expected = {word for word in expected if self.intents[word].patient in patients}
            assert expected <= shown_with(self.engine, target)

    @rule(uid=UIDS, patient=st.just("") | PATIENTS, is_row=st.booleans())
    def write(self, uid, patient, is_row):
        cases, caller, word = self.engine.cases, caller_of(self.orthanc), next(self.words)
        studies, before = self.with_uid(uid), cases.store.get(uid)
        own = self.tags(studies[0]).PatientID if len(studies) == 1 else None
        is_shown = own is not None and patient in ("", own)
        earlier = shown_with(self.engine, studies[0]) if is_shown else set()
        if is_row:
            row = Submission(uid, None, word, patient)
            [receipt] = cases.writer.patch_all(caller, [row], dry_run=False)
            placement = receipt.placement
        else:
            if is_shown:  # it removes the conflicts that were never anybody's
                conflicts = (r for r in before if not r.owner and r.patient_id not in ("", own))
                self.kept -= self.words_in(conflicts)
            placement = give(self.engine, uid, word, patient)
        self.intents[word] = Intent(patient, studies)
        self.kept.add(word)
        assert (placement.is_shown, placement.is_stored) == (is_shown, bool(studies))
        if is_shown:
            newest, *history = cases.reader.open(caller, uid).versions
            assert newest.text == word
            assert earlier <= {word for version in history for word in version.text.split()}

    @has_studies
    @rule(number=PICKS, patient=PATIENTS, answers=st.integers(1, 4), outage=st.integers(0, 1))
    def write_as_a_stranger_takes_the_uid(self, number, patient, answers, outage):
        study, word = self.pick(number), next(self.words)
        tags = self.tags(study)

        def meanwhile():
            self.orthanc.delete(study)
            self.store(patient, tags.StudyInstanceUID)
            self.orthanc.outage = outage

        self.intents[word] = Intent(tags.PatientID, [])
        before = self.engine.cases.store.get(tags.StudyInstanceUID)
        conflicts = self.words_in(record for record in before if not record.owner)
        with self.interrupted(answers, meanwhile):
            give(self.engine, tags.StudyInstanceUID, word, tags.PatientID)
            self.kept = self.kept - conflicts | {word}

    @rule(uid=UIDS)
    def erase(self, uid):
        erased = self.words_in(self.engine.cases.store.get(uid))
        self.engine.cases.writer.erase(caller_of(self.orthanc), uid, None)
        self.kept -= erased
        assert not erased & self.words_in(self.records())

    @rule(spared=st.just(frozenset()))
    def purge(self, spared):
        absent = (record for record in self.records() if not self.with_uid(record.study_uid))
        assert self.engine.cases.retention.purge(None) == self.engine.cases.retention.purge(1) == 0
        self.nothing_is_lost()
        self.kept -= self.words_in(absent) - spared
        self.engine.cases.retention.purge(0)

    @rule(answers=st.integers(1, 12), uid=UIDS, outage=st.integers(0, 1))
    def update_texts_during_a_write(self, answers, uid, outage):
        def meanwhile():
            self.write(uid, "", is_row=False)
            self.orthanc.outage = outage

        self.engine.follow()
        with self.interrupted(answers, meanwhile):
            self.engine.update_texts()

    @rule()
    def restart(self):
        self.engine.restart()

    @rule()
    def settle(self):
        self.engine.settle()
        index = self.engine.texts.index
        for word in self.intents:
            found = set(map(index.study_of, index.matching(word)))
            assert found == {study for study, words in self.shown().items() if word in words}

    def shown(self):
        return {study: shown_with(self.engine, study) for study in self.orthanc.studies}

    @invariant()
    def nothing_is_lost(self):
        assert self.kept <= self.words_in(self.records())

    @invariant()
    def nothing_is_shown_with_the_wrong_patient(self):
        for study, words in self.shown().items():
            for intent in map(self.intents.get, words):
                assert study not in self.anonymised
                assert self.with_uid(self.tags(study).StudyInstanceUID) == [study]
                if intent.patient:
                    assert intent.patient == self.tags(study).PatientID
                elif intent.studies:
                    assert len(intent.studies) == 1 and study in self.family(intent.studies[0])


TestDiagnosing = Diagnosing.TestCase
TestDiagnosing.settings = runs(30, 20)


def test_a_purge_erases_the_absent_alone_with_their_history(engine, orthanc):
    present, absent = orthanc.store(image("P1", "1.1")), orthanc.store(image("P2", "1.2"))
    for uid, text in itertools.product(["1.1", "1.2"], ["first", "second"]):
        give(engine, uid, f"{text}-of-{uid}")
    orthanc.delete(absent.study)
    assert engine.cases.retention.purge(0) == 1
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
    assert engine.cases.retention.purge(0) == 0
    assert shown_with(engine, target) == {"gout"}


def test_a_stale_revision_writes_nothing_and_an_old_one_can_be_restored(engine, orthanc):
    study, caller = orthanc.store(image()).study, caller_of(orthanc)
    writer, revision = engine.cases.writer, engine.cases.store.revision
    give(engine, "1.1", "first")
    first = revision("1.1")
    give(engine, "1.1", "second")
    with pytest.raises(ApiError, match="has changed"):
        writer.restore(caller, "1.1", first, {first})
    assert shown_with(engine, study) == {"second"}
    writer.restore(caller, "1.1", first, {revision("1.1")})
    versions = engine.cases.reader.open(caller, "1.1").versions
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
