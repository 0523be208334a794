"""The images of a study that are worth opening first."""

from collections.abc import Callable
from itertools import chain

from fastapi import APIRouter

from cbir_core.index import number_of
from cbir_core.search import Filter
from orthanc_cbir.engine.api.context import OrthancId, TheCaller
from orthanc_cbir.engine.api.presenter import rounded
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.api.schemas.search_answer import ShowsName
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.search.pictures import PictureChooser, Scope, Wish


class KeyImage(Answer):
    Shows: ShowsName
    """`Finding`, `KeyImage` or `Estimate`."""
    Series: str
    Instance: str
    Frame: int
    Region: list[float] | None
    SizeMm: list[float] | None
    Finding: str | None
    Labels: list[str]
    """What it is of, masked."""


def routes(choose_for: Callable[[Caller], PictureChooser]) -> APIRouter:
    router = APIRouter(tags=["Findings"])

    @router.get("/studies/{id}/cbir/key-images")
    def key_images(identifier: OrthancId, caller: TheCaller) -> list[KeyImage]:
        """The study's findings, then its key images, then an estimate for each of its labels."""
        study, chooser = caller.require_study(identifier), choose_for(caller)
        stacks = chooser.stacks([study], Filter()).get(number_of(study.id), [])
        pictures = chain(
            chooser.pointed_out(Scope(study, None), Wish()),
            chooser.estimates(Scope(study, stacks), Wish()),
        )
        return [
            KeyImage(
                Shows=each.shows.value,
                Series=each.series.id,
                Instance=each.instance.id,
                Frame=each.frame,
                Region=rounded(each.region, 4),
                SizeMm=rounded(each.size_mm, 1),
                Finding=each.finding.id if each.finding else None,
                Labels=list(each.labels),
            )
            for each in pictures
        ]

    return router
