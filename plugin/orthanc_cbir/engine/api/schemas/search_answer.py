"""The answer to a search."""

from typing import Literal

from orthanc_cbir.engine.api.schemas import Answer, Excerpt
from orthanc_cbir.engine.api.schemas.search_request import LevelName, RankingName, SearchFilter

ShowsName = Literal["Match", "Finding", "KeyImage", "Estimate", "Overview"]


class UsedImage(Answer):
    Instance: str | None
    """Null for an uploaded file."""
    Series: str | None
    Frame: int
    Modality: str | None
    """The modality searched for this image. Null for all, or for those of the filter."""
    Thumbnail: str | None


class LeftOutFile(Answer):
    File: int
    """Its place in `Images` of the request."""
    Reason: str


class UsedExample(Answer):
    Study: str | None
    Studies: list[str]
    """All that it stands for: several for an accession number that covers them."""
    Tags: dict[str, str]
    Images: list[UsedImage]
    LeftOut: list[LeftOutFile]
    """The files of an uploaded series that were tried and could not be used."""
    Region: list[float] | None
    SizeMm: list[float] | None
    """The width and height of `Region`, where the image has a spacing."""
    Finding: str | None


class UsedQuery(Answer):
    """The images and filters that were really used."""

    Like: list[UsedExample]
    Unlike: list[UsedExample]
    Text: str | None
    Filter: SearchFilter
    Level: LevelName
    Limit: int
    Offset: int
    IncludeSamePatient: bool
    OnlySamePatient: bool
    IncludeCopies: bool


class ShownCode(Answer):
    System: str
    Code: str
    Meaning: str


class DiagnosisExcerpt(Excerpt):
    """A case's labels and codes, and the sentence that matches the words or else its impression."""

    ReadLabels: list[str]
    """Read from its reports by a program. `Labels`, which people recorded, outrank them."""
    CountedAs: list[str]
    """Its diagnoses in a tally: the most specific `Labels`, or else what its reports conclude."""
    Normal: bool
    """Its reports say that the study is normal, and no label says otherwise."""
    Codes: list[ShownCode]
    Highlights: list[tuple[int, int]]
    """The start and end of each matching word in `Text`, in Unicode code points from 0."""


class Result(Answer):
    Score: float
    """Orders this answer. It is not a probability of anything."""
    Similarity: float | None
    """The visual measure alone, from 0 to 1 for an identical picture. Null without an example."""
    Close: bool | None
    """Whether it is about as like the query as this archive's images are like their neighbours.
    No result is close while a more similar one is not. Null where that cannot be told."""
    SamePatient: bool
    Shows: ShowsName
    """Why this frame is the case's picture. `Match`: it is most like the example. `Finding`: it
    has a saved or annotated finding. `KeyImage`: a key-object note or the report points to it.
    `Estimate`: a program's guess at where the case's label shows. `Overview`: nothing is known."""
    ShowsLabel: str | None
    """The label that a `Finding`, `KeyImage` or `Estimate` is of, masked."""
    Instance: str
    Frame: int
    Region: list[float] | None
    """The box of a finding, of a sure estimate, or of a good match to a mark: x, y, width and
    height."""
    SizeMm: list[float] | None
    """The width and height of `Region`, where the image has a spacing."""
    Finding: str | None
    """The finding that matched, or that is shown."""
    FindingNote: Excerpt | None
    """That finding's own labels and text, masked."""
    QueryImage: int | None
    """Which of the images in `Query.Like`, counted through all examples, this is most like."""
    Series: str
    Study: str
    Patient: str
    PatientKnown: bool
    """False if its PatientID is a placeholder, so that `Patient` may stand for many people."""
    Tags: dict[str, str]
    Diagnosis: DiagnosisExcerpt
    """With the patient's names, IDs and birth date masked."""
    Links: dict[str, str]
    """Relative to Orthanc's root, unless `Cbir.PublicUrl` is set."""


class CountedDiagnosis(Answer):
    """One label among the nearest cases. Its count is no probability."""

    Label: str
    Cases: int
    Expected: float
    """How many would have it by chance, among the archive's cases of that anatomy. It is rough."""
    AboveChance: bool
    """Whether `Cases` exceeds `Expected` by more than chance explains."""
    ReadCases: int
    """Those of `Cases` whose label a program read from a report."""
    FarCases: int
    """Those of `Cases` that are not `Close`."""
    Result: Result
    """The closest of them, by a picture that is chosen for this label."""


class SearchAnswer(Answer):
    Method: str
    Ranking: RankingName
    """What really shaped this answer: `Looks` where no learnt model counted."""
    Query: UsedQuery
    Pending: int
    """Instances and findings that are stored but cannot be found yet."""
    Complete: bool
    """False if the search spent its budget before the page was full."""
    More: bool
    Total: int | None
    """How many cases fit that the caller may read. Null with an example, and where the count
    stopped at `CountUpTo` or at the end of its budget."""
    TotalAtLeast: int | None
    """How many were counted, also where `Total` is not known. Null with an example."""
    MarkMatched: bool | None
    """False if no result up to the end of this page has a `Region`. Null without a mark."""
    PatientKnown: bool
    """Whether an example has a PatientID that is no placeholder. If not, no result is its own."""
    TextMatched: bool | None
    """False if no result up to the end of this page has the words. Null without `Text`."""
    Suggestion: str | None
    """`Text` with its misspelt words corrected. The results are for `Text` as it was sent."""
    Results: list[Result]
    Differential: list[CountedDiagnosis]
    """The labels of the nearest cases, the commonest first. It is the same on every page."""
    NearestCases: int
    """How many were tallied: by looks alone, and one for each of at most 20 other patients."""
    NormalCases: int
    """How many of those are reported normal."""
    Normal: CountedDiagnosis | None
    """Those, in the form of an entry of `Differential`. Null if there is none."""
    UndiagnosedCases: int
    """How many are neither reported normal nor counted under a label."""
