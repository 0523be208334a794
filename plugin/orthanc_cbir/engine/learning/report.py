"""What came of learning, as it is stored with the index and shown to the administrator."""

from pydantic import BaseModel

from cbir_core.index import Partition
from cbir_core.learning import training


class Scores(BaseModel, use_attribute_docstrings=True):
    PrecisionAt10: float
    MeanAveragePrecision: float
    RightLabelAbsent: float | None = None
    """The share of queries whose first ten lacked their label."""


class ModalityReport(BaseModel, use_attribute_docstrings=True):
    Modality: str
    Studies: int
    Patients: int
    Labels: int
    """Those in the model or, without one, those common enough to learn."""
    Before: Scores | None
    """On patients that the model did not learn from."""
    After: Scores | None
    """With `Ranking: Learnt`."""
    Balanced: Scores | None = None
    """With the default ranking."""
    InForce: bool
    Verdict: str


class LearningProgress(BaseModel, use_attribute_docstrings=True):
    Step: str
    Done: int
    Total: int
    """One step for each modality's images, and one for its findings. 0 until they are counted."""


class Learning(BaseModel, use_attribute_docstrings=True):
    Time: str | None = None
    Labels: int = 0
    """How many labels there were on indexed studies and findings then."""
    InForce: bool = False
    Undone: bool = False
    Problem: str | None = None
    """Why the last learning that ran by itself failed."""
    Running: LearningProgress | None = None
    """Null unless it is learning now."""
    Modalities: list[ModalityReport] = []
    Findings: list[ModalityReport] = []
    """The same for the saved findings of each modality. `Studies` counts findings here."""


def summarise(partition: Partition, result: training.TrainingResult) -> ModalityReport:
    before, after, balanced = (
        Scores(
            PrecisionAt10=round(scores.precision_at_10, 4),
            MeanAveragePrecision=round(scores.mean_average_precision, 4),
            RightLabelAbsent=round(scores.right_label_absent, 4),
        )
        if scores
        else None
        for scores in (result.before, result.after, result.balanced)
    )
    return ModalityReport(
        Modality=partition.name,
        Studies=result.studies,
        Patients=result.patients,
        Labels=result.labels,
        Before=before,
        After=after,
        Balanced=balanced,
        InForce=result.model is not None,
        Verdict=result.conclusion,
    )
