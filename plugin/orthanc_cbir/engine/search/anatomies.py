"""Finds what the archive's other cases of the tallied cases' anatomy turned out to be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cbir_core.search import Query
from cbir_core.search.peers import peers_of
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.search.nearest import Case, image_of
from orthanc_cbir.engine.search.request import Search
from orthanc_cbir.engine.text.conclusions import Outcome
from orthanc_cbir.engine.text.index import TextIndex


@dataclass(frozen=True)
class Anatomy:
    """Some of the tallied cases, and a sample of other patients' cases of their anatomy."""

    cases: Sequence[Case]
    others: Sequence[Outcome]


def anatomies(
    generation: Generation,
    texts: TextIndex,
    query: Query,
    request: Search,
    patient_of: Callable[[Study], str],
    cases: Sequence[Case],
) -> Iterator[Anatomy]:
    """Groups the cases by anatomy. Labelled findings are set beside other labelled findings.

    The others need not be readable. So no filter but `Diagnosed` narrows them, or a caller could
    single one out by its date.
    """
    tallied = {patient_of(case.authorised.study) for case in cases}
    for of_findings in False, True:
        pictured = [
            (case, image)
            for case in cases
            if bool(case.authorised.finding and case.authorised.finding.labels) is of_findings
            if (image := image_of(generation, case.hit))
        ]
        for places, studies in peers_of(generation.index, [image for _, image in pictured]):
            outcomes = texts.outcomes(
                set(studies) - query.excluded_studies,
                diagnosed=request.diagnosed,
                of_findings=of_findings,
            )
            others = [outcome for patient, outcome in outcomes.items() if patient not in tallied]
            yield Anatomy([pictured[place][0] for place in places], others)
