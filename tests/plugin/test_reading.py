"""Real reports, sent to a real Orthanc, are found by what they affirm."""

from benchmarks.reading import hits, indiana, quality, send
from tests.shared import shared


def test_real_reports_that_deny_a_finding_are_not_found_by_it(pacs):
    shared("reports/indiana.csv")
    mentioning = [each for each in indiana() if "pneumothorax" in each[0].lower()]
    affirming = [each for each in mentioning if "Pneumothorax" in each[1]][:4]
    reports = affirming + [each for each in mentioning if "normal" in each[1]][:4]
    studies = send(pacs, reports)

    found = {"pneumothorax": hits(pacs, "pneumothorax")}
    truth = {study: terms for study, (_, terms) in zip(studies, reports, strict=True)}
    precision, f1 = quality(found, {"pneumothorax": "Pneumothorax"}, truth)
    assert precision >= 0.82 and f1 >= 0.87
    assert set(studies[4:]) <= set(hits(pacs, "no pneumothorax"))
