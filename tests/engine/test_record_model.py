"""No record shows on another patient, and none is gone unless it was itself erased."""

import copy
import itertools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from cbir_core.pixels.framing import Box
from cbir_core.text.reports import Report, Status
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records import backup, findings, notes, reports, retention
from orthanc_cbir.engine.records.record import Kind, Subject
from tests.engine.memory_orthanc import caller_of
from tests.engine.site import give, shown_with
from tests.engine.stepped import EngineMachine, image, runs

PATIENTS, UIDS = st.sampled_from(["P1", "P2"]), st.sampled_from(["1.1", "1.2"])
CHECKS, NUMBERS, PICKS = st.just("") | PATIENTS, st.sampled_from(["A1", "A2"]), st.integers(0, 5)
NAMES = st.tuples(UIDS, st.just("")) | st.tuples(st.just("") | UIDS, NUMBERS)
has_studies = precondition(lambda self: self.originals())


@dataclass
class Intent:
    """Whom a record was written for: a PatientID, or else the studies that it first met."""

    kind: Kind
    patient: str
    studies: list[str]
    pixels: bytes = b""


class Recording(EngineMachine):
    """Each record is a word of its own, by which it is traced through joins and histories."""

    def __init__(self):
        super().__init__()
        self.intents, self.kept, self.anonymised = {}, set(), set()
        self.patients, self.relatives = {}, {}
        """For each study that there ever was, its PatientID, and all that shared images with it."""
        self.words = (f"word{n}" for n in itertools.count())
        self.backups = []

    # The model

    def originals(self):
        return [study for study in self.orthanc.studies if study not in self.anonymised]

    def pick(self, number):
        return self.originals()[number % len(self.originals())]

    def tags(self, study):
        return self.orthanc.under(study)[0].dataset

    def having(self, tag, value):
        return [s for s in self.originals() if self.tags(s).get(tag) == value != ""]

    def family(self, study):
        return self.relatives.get(study, {study})

    def relate(self, one, other):
        family = self.family(one) | self.family(other)
        self.relatives |= dict.fromkeys(family, family)
        self.patients[other] = self.tags(other).PatientID

    def may_be_for(self, word, patient):
        """Whether the word was written for this patient, or for images that became theirs."""
        intent = self.intents[word]
        if intent.patient or not intent.studies:
            return intent.patient in ("", patient)
        reached = set(intent.studies)
        for _ in self.patients:  # a report covers its patient's other studies too
            reached = set().union(*map(self.family, reached))
            own = {self.patients[each] for each in reached}
            if intent.kind is Kind.REPORT:
                reached |= {study for study, whose in self.patients.items() if whose in own}
        return patient in own

    def expect(self, word, kind, patient, studies, pixels=b""):
        self.intents[word] = Intent(kind, patient, studies, pixels)
        self.kept.add(word)

    # What the engine holds

    def stored(self):
        store = self.engine.cases.records.store
        versions = [store.history(each) for page in store.pages() for each in page]
        return set(re.findall(r"word\d+", repr(versions)))

    def shown_on(self, study):
        marked = [each for each, _ in findings.of_study(self.engine.access(), study)]
        for each in marked:
            pixels = self.orthanc.files[each.instance].dataset.PixelData
            assert pixels == self.intents[each.text].pixels
        return shown_with(self.engine, study) | {each.text for each in marked}

    def shown(self):
        return {study: self.shown_on(study) for study in self.orthanc.studies}

    # What happens to studies

    @initialize(studies=st.lists(st.tuples(PATIENTS, UIDS, NUMBERS), min_size=1, max_size=2))
    def begin(self, studies):
        for patient, uid, number in studies:
            self.store(patient, uid, number)
            self.note(uid, "", is_row=False)
            self.report(("", number), "", Status.FINAL, is_new=True)
            self.finding(len(self.originals()) - 1, "")
        self.settle()

    @rule(patient=PATIENTS, uid=UIDS, number=NUMBERS)
    def store(self, patient, uid, number):
        file = self.orthanc.store(image(patient, uid, AccessionNumber=number))
        self.patients[file.study] = patient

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
    @rule(
        number=PICKS,
        how=st.sampled_from(["modify", "split"]) | PICKS,
        then=st.sampled_from(["", "purge", "restart"]),
    )
    def move(self, number, how, then):
        """Modify, split or merge. What was shown is still there, unless it may be a stranger's."""
        self.settle()
        source, before = self.pick(number), self.shown()
        target = self.pick(how) if isinstance(how, int) else None
        if source == target:
            return
        both = list(filter(None, [source, target]))
        is_plain = all(len(self.family(study)) == 1 for study in both)
        # Then the versions on the two studies may be of one report, and replace each other.
        shares_a_number = len({self.tags(each).AccessionNumber for each in both}) < len(both)
        if target:
            self.orthanc.merge(target, source)
        elif how == "split":
            target = self.orthanc.split(self.orthanc.under(source)[-1].series)
        else:
            target = self.orthanc.modify(source)
            self.orthanc.delete(source)
        self.relate(source, target)
        patient = self.tags(target).PatientID
        expected = {w for s in both for w in before[s] if self.intents[w].patient in ("", patient)}
        if then == "restart":
            self.restart()
        elif then == "purge":
            self.purge(spare_awaited=False, spared=expected if is_plain else set())
        self.settle()
        if is_plain and len({self.patients[each] for each in self.originals()}) == 1:
            reported = {word for word in expected if self.intents[word].kind is Kind.REPORT}
            now = set().union(*self.shown().values())
            assert expected - reported <= now
            assert reported <= now or shares_a_number

    # What people write

    @rule(uid=UIDS, patient=CHECKS, is_row=st.booleans())
    def note(self, uid, patient, is_row):
        word, studies = next(self.words), self.having("StudyInstanceUID", uid)
        is_shown = len(studies) == 1 and patient in ("", self.patients[studies[0]])
        if is_row:
            row = notes.Submission(uid, None, word, patient)
            [(note, _)] = notes.patch_all(self.engine.access(), [row], dry_run=False)
        else:
            note = give(self.engine, uid, word, patient)
        self.expect(word, Kind.NOTE, patient, studies)
        assert (note.placement.state == "Shown") == is_shown
        assert not is_shown or word in shown_with(self.engine, studies[0])

    @rule(names=NAMES, patient=CHECKS, status=st.sampled_from(Status), is_new=st.booleans())
    def report(self, names, patient, status, is_new):
        word, (uid, number) = next(self.words), names
        report = Report(word, (), status, id=word if is_new else "")
        sent = reports.SentReport(report, Subject(uid, number, patient))
        [receipt] = self.engine.cases.intake.write(caller_of(self.orthanc), [sent])
        studies = self.having(*(("StudyInstanceUID", uid) if uid else ("AccessionNumber", number)))
        self.expect(word, Kind.REPORT, patient, studies)
        if patient and any(self.patients[each] == patient for each in studies):
            assert receipt.placement.state == "Shown"

    @has_studies
    @rule(number=PICKS, patient=CHECKS)
    def finding(self, number, patient):
        file, word = self.orthanc.under(self.pick(number))[0], next(self.words)
        sent = findings.FindingSubmission(file.id, 0, Box(0, 0, 1, 1), [], word, patient)
        findings.save(self.engine.access(), sent)
        self.expect(word, Kind.FINDING, patient, [file.study], file.dataset.PixelData)

    @has_studies
    @rule(number=PICKS, patient=PATIENTS, answers=st.integers(1, 4), outage=st.integers(0, 1))
    def write_as_a_stranger_takes_the_uid(self, number, patient, answers, outage):
        study, word = self.pick(number), next(self.words)
        tags = self.tags(study)

        def meanwhile():
            self.orthanc.delete(study)
            self.store(patient, tags.StudyInstanceUID, "A1")
            self.orthanc.outage = outage

        self.intents[word] = Intent(Kind.NOTE, tags.PatientID, [])
        with self.interrupted(answers, meanwhile):
            give(self.engine, tags.StudyInstanceUID, word, tags.PatientID)
            self.kept.add(word)

    @rule(answers=st.integers(1, 12), uid=UIDS, outage=st.integers(0, 1))
    def update_texts_during_a_write(self, answers, uid, outage):
        def meanwhile():
            self.note(uid, "", is_row=False)
            self.orthanc.outage = outage

        self.engine.follow()
        with self.interrupted(answers, meanwhile):
            self.engine.update_texts()

    # What erases

    @has_studies
    @rule(number=PICKS, kind=st.sampled_from([Kind.NOTE, Kind.REPORT]))
    def erase(self, number, kind):
        self.settle()
        study, before = self.pick(number), self.stored()
        uid, shown = self.tags(study).StudyInstanceUID, self.shown_on(study)
        try:
            if kind is Kind.NOTE:
                notes.erase(self.engine.access(), uid, None, None)
            else:
                reports.erase(self.engine.access(), uid, None)
        except ApiError as error:
            assert error.status == 409 and self.stored() == before
            return
        gone = before - self.stored()
        assert {word for word in shown if self.intents[word].kind is kind} <= gone
        patients = {self.patients[each] for each in self.family(study)}
        for word in gone:
            assert self.intents[word].kind is kind
            assert any(self.may_be_for(word, patient) for patient in patients)
        self.kept -= gone

    @rule(spare_awaited=st.booleans(), spared=st.just(frozenset()))
    def purge(self, spare_awaited, spared):
        records, before = self.engine.cases.records, self.stored()
        shown = set().union(*self.shown().values())
        assert self.engine.purge(None) == self.engine.purge(1) == 0
        every = (each for page in records.store.pages() for each in page)
        awaited = set(re.findall(r"word\d+", repr([each for each in every if not each.owner])))
        retention.purge(records, 0, spare_awaited=spare_awaited)
        gone = before - self.stored()
        assert gone.isdisjoint(shown | spared | (awaited if spare_awaited else set()))
        self.kept -= gone

    @rule()
    def back_up(self):
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        with (folder / "backup").open("wb") as file:
            backup.write_backup(self.engine.folder, file, folder)
        self.backups.append((folder / "backup", self.stored(), copy.deepcopy(self.intents)))

    @precondition(lambda self: self.backups)
    @rule()
    def restore(self):
        file, stored, intents = self.backups[-1]
        backup.restore(file, self.engine.folder)
        self.restart()
        self.kept, self.intents = set(stored), self.intents | copy.deepcopy(intents)
        assert self.stored() == stored

    @rule()
    def restart(self):
        self.engine.restart()

    # What must hold

    @rule()
    def settle(self):
        self.engine.settle()
        index, shown = self.engine.texts.index, self.shown()
        for word, intent in self.intents.items():
            studies = [study for study, words in shown.items() if word in words]
            assert set(map(index.study_of, index.matching(word))) == set(studies)
            intent.studies = intent.studies or studies

    @invariant()
    def nothing_is_lost(self):
        assert self.kept <= self.stored()

    @invariant()
    def nothing_shows_on_another_patient(self):
        for study, words in self.shown().items():
            assert not (words and study in self.anonymised)
            assert all(self.may_be_for(word, self.patients[study]) for word in words)


TestRecording = Recording.TestCase
TestRecording.settings = runs(40, 25)
