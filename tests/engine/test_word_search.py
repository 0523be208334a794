"""What words and label filters find in the text index, and what a misspelling is told."""

import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_core.text.reading import Lexicon, parse_query
from orthanc_cbir.engine.search.words import WordSearch
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.text import words as word_index
from orthanc_cbir.engine.text.index import Entry, StudyDocument, TextIndex
from orthanc_cbir.engine.text.label_filter import LabelCondition
from orthanc_cbir.engine.text.words import StudyWords
from tests.engine.memory_orthanc import caller_of
from tests.engine.site import give
from tests.engine.stepped import image
from tests.shared import shared

TEXTS = {
    "large": "Large left pleural effusion. No pneumothorax.",
    "both": "Small pneumothorax. Left rib fracture.",
    "twice": "FINDINGS: Right pneumothorax.\nIMPRESSION: Pneumothorax.",
    "doubted": "Possible pneumothorax. Rib fracture.",
    "history": "INDICATION: pneumothorax.\nIMPRESSION: Clear lungs.",
    "apart": "The rib is intact. Fracture of the left clavicle.",
    "japanese": "前頭葉に髄膜腫を認める",
}


def put(index, study, text):
    words = StudyWords.read(index.lexicon, [text])
    with index.transaction():
        index.put(study, StudyDocument("patient", Entry(), words))


def found(index, typed):
    return list(map(index.study_of, index.matching(typed)))


def record(engine, patient, text, labels=(), **tags):
    file = engine.orthanc.store(image(patient, f"1.{ord(patient)}", **tags))
    give(engine, file.dataset.StudyInstanceUID, text, patient, labels)
    engine.settle()
    return file.study


def search(engine, typed):
    return WordSearch(typed, caller_of(engine.orthanc), engine.texts.index, engine.reader())


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = TextIndex(tmp_path_factory.mktemp("words") / "catalogue.sqlite", Lexicon.shipped())
    for study, text in TEXTS.items():
        put(index, study, text)
    return index


@pytest.mark.parametrize(
    ("typed", "tiers"),
    [
        ("pneumothorax", ["twice", "both", "doubted history"]),
        ("no pneumothorax", ["large"]),
        ("pneumothorax fracture", ["both", "doubted", "twice apart", "history"]),
        ('"rib fracture"', ["both doubted"]),
        ("髄膜腫", ["japanese"]),
        ("髄膜炎", []),
    ],
)
def test_all_words_come_before_some_and_affirmed_before_doubted(index, typed, tiers):
    studies = found(index, typed)
    for tier in map(str.split, tiers):
        assert set(studies[: len(tier)]) == set(tier)
        del studies[: len(tier)]
    assert not studies


@given(
    st.text() | st.lists(st.sampled_from([*'"*^:(){}+-|\0', "AND ", "NOT ", "NEAR"])).map("".join)
)
def test_nothing_typed_is_query_syntax(index, typed):
    assert "apart" in found(index, f"clavicle. {typed}")


def test_an_old_study_with_all_the_words_beats_any_number_with_some(tmp_path, monkeypatch):
    monkeypatch.setattr(word_index, "MOST_MATCHES", 5)
    index = TextIndex(tmp_path / "catalogue.sqlite", Lexicon.shipped())
    put(index, "all", "Nodule. Fracture.")
    put(index, "rare", "Sarcoidosis.")
    for number in range(20):
        put(index, str(number), ["Nodule.", "Fracture.", "Possible nodule."][number % 3])
    assert found(index, "nodule fracture")[0] == "all"
    assert found(index, "nodule sarcoidosis")[0] == "rare"
    assert found(index, "nodule") == ["18", "15", "12", "9", "6"]


def test_the_last_releases_index_answers_until_it_is_read_again(tmp_path):
    with tarfile.open(shared("released/format-2.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    index = TextIndex(tmp_path / "cbir/index/catalogue.sqlite", Lexicon.shipped())
    [study] = found(index, "ochronosis")
    assert not (index.get(study).stamp or index.is_filled)
    assert len(index.diagnosed(["hand-frontal"])) > 10


def test_the_text_that_matches_best_is_known_without_reading_any(engine):
    texts = ["No gout.", "Possible gout.", "", "Gout.", "Cyst."]
    words = StudyWords.read((index := engine.texts.index).lexicon, texts, ["gout"])
    with index.transaction():
        index.put("study", StudyDocument("patient", Entry(), words))
    for typed, place in ("gout", 2), ("no gout", 0), ("cyst", 3), ("absent", 0):
        assert index.best_text("study", parse_query(typed, index.lexicon), 4) == place


def test_a_suggestion_is_the_same_whatever_forbidden_studies_say(engine):
    record(engine, "A", "Small pneumothorax. Ganglioglioma.", PatientName="Quigley^Ann")
    typed = "Pnemothorax", "left ganglioglioam", "ganglioglioma", "zebrowksi", "quigly", "nodule"

    def suggestions():
        return [search(engine, each).suggestion(bool) for each in typed]

    expected = ["pneumothorax", "left ganglioglioma", None, None, None, None]
    assert suggestions() == expected
    secret = record(engine, "B", "Zebrowski sign. Pnemothorax. Ganglioglioam.")
    assert search(engine, "zebrowksi").suggestion(bool) == "zebrowski"
    engine.orthanc.forbidden.add(secret)
    assert suggestions() == expected
    engine.orthanc.delete(secret)
    engine.settle()
    assert not engine.texts.index.words.spellings_near("zebrowksi")


@pytest.mark.parametrize(
    ("entry", "label", "is_met"),
    [
        ("c34*", "C34.1", True),
        ("C34", "C34.1", False),
        ("gout \\ Méningiome", "meningiome", True),
        ("C3?.1\\gout", "C34.1", True),
        ("a\\b", "A\\B", True),
        ("[a]*", "[A] gout", True),
        ("[a]*", "a gout", False),
    ],
)
def test_label_patterns_agree_with_the_index(engine, entry, label, is_met):
    record(engine, "A", "", [label])
    assert LabelCondition.of(entry).is_met([label]) == is_met
    assert len(engine.texts.index.diagnosed([entry])) == is_met
    assert not len(engine.texts.index.diagnosed([entry, "another"]))


def test_no_filter_confirms_a_masked_name(engine):
    record(engine, "A", "", ["Ann Quigley gout"], PatientName="Quigley^Ann")
    index = engine.texts.index
    assert len(index.diagnosed(["*gout"])) == 1
    assert not any(len(index.diagnosed([each])) for each in ("*quig*", "Ann Quigley gout"))


def test_studies_are_read_again_when_the_lexicon_changes(engine, tmp_path):
    study = record(engine, "A", "Zero trace of gout.")
    engine.walk()
    engine.settle()
    assert found(engine.texts.index, "gout") == [study]
    (site := tmp_path / "site.toml").write_text('[cues]\ndenies_next = "zero trace of"')
    engine.settings = Settings(Lexicons=[site])
    engine.restart()
    assert found(engine.texts.index, "gout") == [study]
    engine.settle()
    assert [found(engine.texts.index, typed) for typed in ("gout", "no gout")] == [[], [study]]
