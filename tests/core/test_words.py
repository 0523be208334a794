import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_core.text.words import excerpt
from orthanc_cbir.engine.cases.text_index import StudyDocument, TextIndex


def test_an_excerpt_shows_the_word_that_was_asked_for():
    text = "nothing here " * 100 + "a small Méningiome " + "or there " * 100
    shown = excerpt(text, ["meningioma"])
    assert "Méningiome" in shown and shown[0] == shown[-1] == "…" and len(shown) < 250


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    catalogue = TextIndex(tmp_path_factory.mktemp("catalogue") / "catalogue.sqlite")
    catalogue.put(StudyDocument("study", "1.2", "patient", "", [], "", None, text="needle"))
    return catalogue


def test_a_word_is_found_in_text_without_spaces(tmp_path):
    catalogue = TextIndex(tmp_path / "catalogue.sqlite")
    catalogue.put(
        StudyDocument("study", "1.2", "patient", "", [], "", None, text="前頭葉に髄膜腫を認める")
    )
    assert [len(catalogue.matching(word)) for word in ("髄膜腫", "髄膜炎")] == [1, 0]


@given(
    st.text() | st.lists(st.sampled_from([*'"*^:(){}+-\0', "AND ", "NOT ", "NEAR"])).map("".join)
)
def test_whatever_is_typed_is_words(catalogue, typed):
    assert [study for study, _ in catalogue.matching(f"needle {typed}")] == ["study"]
