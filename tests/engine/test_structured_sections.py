"""The sections of a structured report, and which of its codes are findings."""

from cbir_core.text.reading import Lexicon, read
from plugin.orthanc_cbir.engine.orthanc.structured_reports import StructuredReport


def item(name, *children, code=None, text=None):
    return {
        "RelationshipType": "CONTAINS",
        "ConceptNameCodeSequence": [{"CodeMeaning": name}],
        "ConceptCodeSequence": [{"CodeValue": "1", "CodeMeaning": code}] if code else [],
        "TextValue": text,
        "ContentSequence": list(children),
    }


def test_background_and_other_codes_give_no_label():
    content = [
        item("History", item("Finding", code="Lymphoma")),
        item("Reason for study", code="Appendicitis"),
        item("Findings", item("Finding site", code="Liver"), item("Finding", code="Cirrhosis")),
        item("Impressions", item("Impression", text="Gallstones.")),
    ]
    tags = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.88.11", "ContentSequence": content}
    report = StructuredReport.of(tags).report
    assert [code.meaning for code in report.codes] == ["Cirrhosis"]
    assert read(report.text, Lexicon.shipped()).findings == ["Cholelithiasis", "Cirrhosis"]
