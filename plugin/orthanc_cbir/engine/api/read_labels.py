"""The administrator's routes for the labels that are read from reports."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from cbir_core.text.words import fold
from orthanc_cbir.engine.api.context import Limit
from orthanc_cbir.engine.api.schemas import Answer, Body, Label
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.text.read_labels import MOST_EXCLUDED, ExcludedLabels
from orthanc_cbir.engine.text.updater import TextIndexUpdater

_CATCH_UP_SECONDS = 2


class ReadLabel(Answer):
    Label: str
    Studies: int
    """How many studies' reports give it."""
    Excluded: bool


class CommonestLabels(Answer):
    Items: list[ReadLabel]
    """The commonest first."""
    More: bool
    Excluded: list[str]
    """All that are, whether or not they are among the items."""


class Exclusions(Body):
    Exclude: Annotated[list[Label], Field(max_length=MOST_EXCLUDED)] = []
    Include: Annotated[list[Label], Field(max_length=MOST_EXCLUDED)] = []
    """Those to take back."""


class AllExcluded(Answer):
    Excluded: list[str]


def routes(labels: ExcludedLabels, texts: TextIndexUpdater) -> APIRouter:
    router = APIRouter(prefix="/cbir/admin", tags=["Administration"])

    @router.get("/read-labels")
    def commonest(limit: Limit = 100) -> CommonestLabels:
        """The labels that are most often read from reports."""
        texts.catch_up(_CATCH_UP_SECONDS)
        counts, excluded = texts.index.commonest_read_labels(limit + 1), labels.excluded
        folded = set(map(fold, excluded))
        items = [ReadLabel(Label=n, Studies=c, Excluded=fold(n) in folded) for n, c in counts]
        return CommonestLabels(Items=items[:limit], More=len(items) > limit, Excluded=excluded)

    @router.post("/read-labels")
    def exclude(change: Exclusions) -> AllExcluded:
        """Stop reading some labels from reports, or read them again. It takes effect at once."""
        if set(map(fold, change.Exclude)) & set(map(fold, change.Include)):
            raise ApiError(400, "BadRequest", "A label is in both Exclude and Include.")
        labels.change(change.Exclude, change.Include)
        return AllExcluded(Excluded=labels.excluded)

    return router
