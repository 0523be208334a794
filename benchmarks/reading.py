"""How well real reports are read: searches and labels through REST, against indexers' terms."""

import csv
import statistics
import time

from benchmarks.common import report
from cbir_core.text.reading import Lexicon, read
from tests.pacs import Pacs
from tests.scenes import scene
from tests.shared import DATA

# What is typed, which is also the read label, and the indexers' term.
TEN = {
    "pneumothorax": "Pneumothorax",
    "pleural effusion": "Pleural Effusion",
    "consolidation": "Consolidation",
    "pneumonia": "Pneumonia",
    "pulmonary edema": "Pulmonary Edema",
    "cardiomegaly": "Cardiomegaly",
    "nodule": "Nodule",
    "fracture": "Fractures, Bone",
    "infiltrate": "Infiltrate",
    "airspace disease": "Airspace Disease",
}
OTHERS = {
    "atelectasis": "Pulmonary Atelectasis",
    "scoliosis": "Scoliosis",
    "hiatal hernia": "Hernia, Hiatal",
    "calcified granuloma": "Calcified Granuloma",
    "atherosclerosis": "Atherosclerosis",
    "pulmonary congestion": "Pulmonary Congestion",
    "mass": "Mass",
    "osteophyte": "Osteophyte",
    "spondylosis": "Spondylosis",
    "kyphosis": "Kyphosis",
    "chronic obstructive pulmonary disease": "Pulmonary Disease, Chronic Obstructive",
}
MOST_HITS, BATCH = 1000, 500


def indiana():
    """Each report's text and its indexers' terms."""
    parts = "indication", "findings", "impression"
    with (DATA / "reports/indiana.csv").open(newline="") as file:
        return [
            (
                "\n".join(f"{part.upper()}: {row[part]}" for part in parts if row[part]),
                set(row["Problems"].split(";")),
            )
            for row in csv.DictReader(file)
            if row["findings"] or row["impression"]
        ]


def send(pacs, reports):
    """Store a study of one small picture for each report, and return Orthanc's identifiers."""
    studies, sent = [], []
    for text, _ in reports:
        source = scene()
        studies.append(pacs.store(source)["ParentStudy"])
        sent.append({"StudyInstanceUID": source.StudyInstanceUID, "Text": text})
    for first in range(0, len(sent), BATCH):
        pacs.post("/cbir/reports", sent[first : first + BATCH])
    pacs.settled(600)
    return studies


def hits(pacs, typed):
    """Every study that the words find, in order, and whether they are among its read labels."""
    return {
        result["Study"]: typed in map(str.lower, result["Diagnosis"]["ReadLabels"])
        for result in pacs.search(Text=typed, Limit=MOST_HITS)["Results"]
    }


def quality(found, terms, truth):
    """Mean average precision and pooled F1, among the studies whose `truth` is given."""
    precisions, right, wrong = [], 0, 0
    for typed, term in terms.items():
        relevant = {study for study, indexed in truth.items() if term in indexed}
        ranked = [study for study in found[typed] if study in truth]
        ranks = [rank for rank, study in enumerate(ranked, 1) if study in relevant]
        precisions.append(sum(n / rank for n, rank in enumerate(ranks, 1)) / len(relevant))
        labelled = {study for study in ranked if found[typed][study]}
        right += len(labelled & relevant)
        wrong += len(labelled ^ relevant)
    return statistics.mean(precisions), 2 * right / (2 * right + wrong)


def labelled_diagnoses(lexicon):
    """Report the share of MedPix's distinct diagnosis lines that get a label."""
    with (DATA / "teaching/labels.csv").open(newline="") as file:
        lines = list(dict.fromkeys(row["text"] for row in csv.DictReader(file) if row["text"]))
    for name, half in ("development half", lines[::2]), ("other half", lines[1::2]):
        share = statistics.mean(bool(read(line, lexicon).findings) for line in half)
        report(f"Diagnoses with a label, {name}", f"{share:.3f}", "0.9 at least")


def run(scratch):
    reports, lexicon = indiana(), Lexicon.shipped()
    began = time.process_time()
    readings = [read(text, lexicon) for text, _ in reports]
    spent = 1000 * (time.process_time() - began) / len(reports)
    report("Processor ms to read a report", f"{spent:.2f}", "0.4 at most")
    for name, is_normal in ("indexed as normal", True), ("with a finding", False):
        said = [
            reading.is_normal
            for reading, (_, terms) in zip(readings, reports, strict=True)
            if (terms == {"normal"}) == is_normal
        ]
        report(f"Read as normal, of those {name}", f"{sum(said)} of {len(said)}", "")
    labelled_diagnoses(lexicon)

    with Pacs(scratch) as pacs:
        studies = send(pacs, reports)
        found = {typed: hits(pacs, typed) for typed in TEN | OTHERS}
    truth = [(study, terms) for study, (_, terms) in zip(studies, reports, strict=True)]
    parts = {"all": truth, "development half": truth[::2], "other half": truth[1::2]}
    for name, terms in ("Ten findings", TEN), ("Eleven others", OTHERS):
        for part, some in parts.items():
            precision, f1 = quality(found, terms, dict(some))
            target = "0.82, 0.90 at least" if terms is TEN else ""
            report(f"{name}, {part}: mean AP, F1", f"{precision:.3f}, {f1:.3f}", target)
