"""What a study counts as in a tally, and what chance would give."""

import pytest

from cbir_core.index import number_of
from cbir_core.text.reports import Code
from orthanc_cbir.engine.search.differential import chance_of, rounded_rate
from tests.engine.site import give
from tests.engine.test_read_labels import reported, send

NORMAL = "Impression: Normal study."


def outcome(engine, study):
    """What a search would count, which must be what the text index holds."""
    labels, is_normal = engine.reader().outcome(engine.archive.study(study), None)
    index, number = engine.texts.index, number_of(study)
    [held] = index.outcomes([number], diagnosed=False, of_findings=False).values()
    assert held.is_normal == is_normal == (number in index.normal().tolist())
    assert is_normal or held.labels == labels
    return "normal" if is_normal else list(labels)


def test_a_study_counts_under_the_most_specific_term_of_its_conclusion(engine):
    text = "Findings: Glioblastoma. Arachnoid cyst.\nImpression: Glioblastoma."
    study = reported(engine, "1.1", text, Code("", "1", "Glioma"))
    assert outcome(engine, study) == ["Glioblastoma"]
    give(engine, "1.1", "", labels=["glioma", "Oligodendroglioma"])
    engine.settle()
    assert outcome(engine, study) == ["Oligodendroglioma"]


def test_a_study_is_normal_until_a_report_a_code_or_a_label_says_otherwise(engine):
    study = reported(engine, "1.1", NORMAL)
    assert outcome(engine, study) == "normal"
    for labels, counted in (["Normal"], "normal"), (["Abscess"], ["Abscess"]), ([], "normal"):
        give(engine, "1.1", "Seen again.", labels=labels)
        engine.settle()
        assert outcome(engine, study) == counted
    send(engine, "1.1", "Impression: Meningioma.")
    assert outcome(engine, study) == ["Meningioma"]
    assert outcome(engine, reported(engine, "1.2", NORMAL, Code("", "1", "Gout"))) == ["Gout"]
    assert outcome(engine, reported(engine, "1.3", "See the other study.")) == []


def test_a_rate_hides_single_studies_and_is_never_zero():
    assert {rounded_rate(count, 400) for count in range(71, 90)} == {0.2}
    assert rounded_rate(0, 400) == rounded_rate(9, 400) == 0.025


def test_the_chance_of_a_count_is_the_binomial_tail():
    assert chance_of(0, 20, 0.3) == pytest.approx(1) == chance_of(20, 20, 1)
    assert chance_of(15, 20, 0.5) == pytest.approx(0.0207, abs=1e-4)
