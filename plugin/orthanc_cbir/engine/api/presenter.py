"""Turns a page of authorised hits into the answer that the caller is shown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from cbir_core.text.masking import Masker
from cbir_core.text.reading import Clause, Lexicon, excerpt, parse_query
from orthanc_cbir.engine.api.ages import shown_age
from orthanc_cbir.engine.api.links import Links
from orthanc_cbir.engine.api.schemas import Excerpt
from orthanc_cbir.engine.api.schemas.search_answer import (
    CountedDiagnosis,
    DiagnosisExcerpt,
    LeftOutFile,
    Result,
    SearchAnswer,
    ShownCode,
    UsedExample,
    UsedImage,
    UsedQuery,
)
from orthanc_cbir.engine.api.schemas.search_request import SearchRequest
from orthanc_cbir.engine.orthanc.resources import Study
from orthanc_cbir.engine.search.cards import Card
from orthanc_cbir.engine.search.differential import Diagnosis
from orthanc_cbir.engine.search.examples import ResolvedExample
from orthanc_cbir.engine.search.hit_filter import AuthorisedHit
from orthanc_cbir.engine.search.pictures import size_of
from orthanc_cbir.engine.search.searcher import ResultPage
from orthanc_cbir.engine.text.cases import CaseReader


class Presenter:
    def __init__(
        self,
        links: Callable[[Mapping[str, str]], Links],
        lexicon: Lexicon,
        stated_age: Callable[[str], str],
    ) -> None:
        """`stated_age` fetches an instance's PatientAge."""
        self._stated_age = stated_age
        self._links, self._lexicon = links, lexicon

    def answer(
        self, request: SearchRequest, page: ResultPage, viewers: Mapping[str, str]
    ) -> SearchAnswer:
        links, wanted = self._links(viewers), parse_query(request.Text or "", self._lexicon)
        used = {
            "Like": [self._example(each, links, page.reader) for each in page.like],
            "Unlike": [self._example(each, links, page.reader) for each in page.unlike],
        }
        results: dict[object, Result] = {}

        def result(card: Card) -> Result:
            """Made once, since a case may be the closest of many diagnoses."""
            if (key := (id(card.case), card.picture)) not in results:
                results[key] = self._result(card, links, wanted, page.reader)
            return results[key]

        def counted(diagnosis: Diagnosis, card: Card) -> CountedDiagnosis:
            cases = diagnosis.cases
            return CountedDiagnosis(
                Label=diagnosis.label,
                Cases=len(cases),
                Expected=round(diagnosis.expected, 2),
                AboveChance=diagnosis.is_above_chance,
                ReadCases=sum(not case.authorised.labels for case in cases),
                FarCases=sum(case.is_close is False for case in cases),
                Result=result(card),
            )

        normal = page.differential.normal
        tiles = list(map(counted, page.differential.tiles, page.tiles))
        return SearchAnswer(
            Method=page.method,
            Ranking=page.ranking.value,
            Query=UsedQuery.model_validate(dict(request) | used),
            Pending=page.pending,
            Complete=page.complete,
            More=page.more,
            Total=page.total.at_least if page.total and page.total.is_exact else None,
            TotalAtLeast=page.total.at_least if page.total else None,
            MarkMatched=page.mark_matched,
            PatientKnown=page.knows_patient,
            TextMatched=page.text_matched,
            Suggestion=page.suggestion,
            Results=list(map(result, page.hits)),
            Differential=tiles[: len(page.differential.diagnoses)],
            NearestCases=page.differential.cases,
            NormalCases=len(normal.cases) if normal else 0,
            Normal=tiles[-1] if normal else None,
            UndiagnosedCases=page.differential.undiagnosed,
        )

    def _result(self, card: Card, links: Links, wanted: list[Clause], reader: CaseReader) -> Result:
        hit, case, picture = card.case.hit, card.case.authorised, card.picture
        mask, series, finding = reader.masker(case.study), picture.series, picture.finding

        def shown(labels: Sequence[str], text: str) -> Excerpt:
            passage, _ = excerpt(mask(text), wanted, self._lexicon)
            return Excerpt(Labels=list(map(mask.label, labels)), Text=passage)

        tags = _study_tags(case.study, mask) | {
            "SeriesInstanceUID": series.uid,
            "Modality": series.modality,
            "SeriesDescription": mask(series.description),
            "BodyPartExamined": mask(series.body_part),
            "SOPInstanceUID": picture.instance.uid,
        }
        if hit.age is not None:
            tags["PatientAge"] = shown_age(
                hit.age, case.study, lambda: self._stated_age(hit.instance)
            )
        return Result(
            Score=round(hit.score, 5),
            Similarity=None if hit.similarity is None else round(hit.similarity, 5),
            Close=card.case.is_close,
            SamePatient=case.same_patient,
            Shows=picture.shows.value,
            ShowsLabel=next(iter(picture.labels), None),
            Instance=picture.instance.id,
            Frame=picture.frame,
            Region=rounded(picture.region, 4),
            SizeMm=rounded(picture.size_mm, 1),
            Finding=finding.id if finding else None,
            FindingNote=shown(finding.labels, finding.text) if finding else None,
            QueryImage=hit.query_image,
            Series=series.id,
            Study=case.study.id,
            Patient=case.study.patient,
            PatientKnown=reader.access.studies.patient_of(case.study) == case.study.patient,
            Tags=tags,
            Diagnosis=self._diagnosis(case, reader, wanted),
            Links=links.of(picture.instance.id, picture.frame, tags),
        )

    def _diagnosis(
        self, case: AuthorisedHit, reader: CaseReader, wanted: list[Clause]
    ) -> DiagnosisExcerpt:
        """Show the text that matches best, or else the first: the note comes before the reports."""
        diagnosis, mask = case.diagnosis, reader.masker(case.study)
        texts = reader.best_texts(case.study, wanted)
        passages = [excerpt(mask(text), wanted, self._lexicon) for text in texts]
        text, spans = max(passages, key=lambda passage: len(passage[1]), default=("", []))
        outcome = reader.outcome(case.study, case.finding)
        return DiagnosisExcerpt(
            Labels=list(map(mask.label, diagnosis.labels)),
            ReadLabels=list(case.read_labels()),
            CountedAs=list(outcome.labels),
            Normal=outcome.is_normal,
            Codes=[
                ShownCode(
                    System=mask.label(each.system),
                    Code=mask.label(each.code),
                    Meaning=mask.label(each.meaning),
                )
                for each in diagnosis.codes
            ],
            Text=text,
            Highlights=spans,
        )

    def _example(self, resolved: ResolvedExample, links: Links, reader: CaseReader) -> UsedExample:
        study = next(iter(resolved.studies), None)
        return UsedExample(
            Study=study.id if study else None,
            Studies=[each.id for each in resolved.studies],
            Region=rounded(resolved.region, 4),
            SizeMm=rounded(size_of(resolved.region, resolved.images[0].size_mm), 1),
            Finding=resolved.finding,
            Tags=_study_tags(study, reader.masker(study)) if study else {},
            LeftOut=[
                LeftOutFile(File=place, Reason=why) for place, why in resolved.left_out.items()
            ],
            Images=[
                UsedImage(
                    Instance=image.instance,
                    Series=image.series,
                    Frame=image.frame,
                    Modality=partition,
                    Thumbnail=image.instance and links.thumbnail(image.instance, image.frame),
                )
                for part in resolved.parts
                for image, partition in zip(part.images, part.example.partitions, strict=True)
            ],
        )


def _study_tags(study: Study, mask: Masker) -> dict[str, str]:
    """The study's tags to show, without the names, IDs and birth date that no hit needs."""
    return {
        "StudyInstanceUID": study.uid,
        "AccessionNumber": mask.accession_number(study.accession_number),
        "StudyDate": study.date,
        "StudyDescription": mask(study.description),
        "PatientSex": study.patient_sex,
    }


def rounded(values: Iterable[float] | None, digits: int) -> list[float] | None:
    return [round(value, digits) for value in values] if values else None
