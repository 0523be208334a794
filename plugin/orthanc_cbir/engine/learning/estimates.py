"""Hands the site's findings, labels and normal studies to the estimates."""

from collections import defaultdict

from cbir_core.index import number_of
from cbir_core.showing.lessons import Estimates, Known, SavedFinding
from orthanc_cbir.engine.indexing.pipeline import Pipeline
from orthanc_cbir.engine.text.index import TextIndex


def estimates_of(pipeline: Pipeline, texts: TextIndex) -> Estimates:
    updater, findings = pipeline.findings, defaultdict(list)
    for finding, known in updater.backlog.known().items() if updater else ():
        findings[known.labels].append(SavedFinding(finding, number_of(known.study)))
    recorded = Known(findings, lambda label: texts.diagnosed([label]), texts.normal)
    library = updater.library if updater else None
    return Estimates(pipeline.generation.index, library, recorded, texts.lexicon)
