"""However far the index is behind, a search shows only what the caller may see now."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from cbir_core.search import Example, Level, Query, Ranking, search
from orthanc_cbir.engine.search.exclusions import Origin, QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.request import Search
from tests.engine.memory_orthanc import caller_of
from tests.engine.stepped import EngineMachine, digest_of, features_of, image, runs

STUDIES = [("P1", "1.1"), ("P1", "1.2"), ("P2", "1.3"), ("P3", "1.1"), ("", "1.4"), ("", "1.5")]
PLACES = [(*study, number) for study in STUDIES for number in (1, 2)]
PICKS = st.integers(0, 20)


class Searching(EngineMachine):
    def __init__(self):
        super().__init__()
        self.indexed, self.copied_from = {}, {}

    def pick(self, number):
        files = list(self.orthanc.files.values())
        return files[number % len(files)] if files else self.orthanc.store(image())

    @initialize()
    def begin(self):
        for place in PLACES:
            self.orthanc.store(image(*place))
        self.settle()

    @rule()
    def settle(self):
        self.engine.settle()
        self.indexed = dict(self.orthanc.files)

    @rule(place=st.sampled_from(PLACES), pixels=st.sampled_from([None, "shared", "other"]))
    def store(self, place, pixels):
        self.orthanc.store(image(*place, pixels=pixels))

    @rule(number=PICKS, level=st.sampled_from(["id", "study"]))
    def delete(self, number, level):
        self.orthanc.delete(getattr(self.pick(number), level))

    @rule(number=PICKS, level=st.sampled_from(["id", "series", "study"]))
    def forbid_or_allow(self, number, level):
        self.orthanc.forbidden ^= {getattr(self.pick(number), level)}

    @rule(number=PICKS, anonymise=st.booleans())
    def copy(self, number, anonymise):
        source = self.pick(number).study
        patient = f"copy {len(self.copied_from)}"
        self.copied_from[self.orthanc.modify(source, anonymise=anonymise, PatientID=patient)] = (
            source
        )

    def lineage(self, study):
        source = self.copied_from.get(study) if study in self.orthanc.studies else None
        return {study} | (self.lineage(source) if source else set())

    def may_show(self, file, example, request, is_upload):
        patient, own = file.dataset.PatientID, example.dataset.PatientID
        pixels = {digest_of(example.content)}
        if not is_upload:
            pixels |= {
                digest_of(f.content) for f in self.indexed.values() if f.study == example.study
            }
        is_relative = not is_upload and self.lineage(file.study) & self.lineage(example.study)
        return (
            self.orthanc.files.get(file.id) is file
            and not self.orthanc.forbidden & {file.id, file.series, file.study}
            and file.study != example.study
            and (request.include_same_patient or not own or patient != own)
            and (request.include_copies or not (digest_of(file.content) in pixels or is_relative))
        )

    @rule(
        number=PICKS,
        is_upload=st.booleans(),
        same_patient=st.booleans(),
        copies=st.booleans(),
        level=st.sampled_from(Level),
        ranking=st.sampled_from(Ranking),
    )
    def search(self, number, is_upload, same_patient, copies, level, ranking):
        engine, example = self.engine, self.pick(number)
        request = Search([], include_same_patient=same_patient, include_copies=copies)
        tags, digest = example.dataset, digest_of(example.content)
        stored = None if is_upload else example.study
        origin = Origin(stored, tags.StudyInstanceUID, tags.PatientID, "", frozenset([digest]))
        index, stale = engine.generation.index, []
        exclusions = QueryExclusions(engine.archive, index, [origin], engine.settings.identifies)
        freshness = Freshness(engine.generation, stale.append, engine.cases.findings, None)
        hit_filter = HitFilter(
            *(request, caller_of(self.orthanc), freshness, exclusions),
            *(engine.reader(), 3600),
        )
        query = Query([Example(features_of([digest]), ["CT"])], level=level, ranking=ranking)
        hits = search(index, query, 1000, hit_filter=hit_filter).hits
        allowed = [
            f for f in self.indexed.values() if self.may_show(f, example, request, is_upload)
        ]
        assert {hit.instance for hit in hits} <= {file.id for file in allowed}
        shown = {hit_filter.authorised(hit).study.id for hit in hits}
        assert shown == {file.study for file in allowed}
        for file in map(self.indexed.get, stale):
            is_forbidden = self.orthanc.forbidden & {file.id, file.series}
            assert is_forbidden or self.orthanc.files.get(file.id) is not file

    def teardown(self):
        try:
            self.search(0, False, False, False, Level.STUDY, Ranking.LOOKS)
        finally:
            super().teardown()


TestSearching = Searching.TestCase
TestSearching.settings = runs(20, 25)
