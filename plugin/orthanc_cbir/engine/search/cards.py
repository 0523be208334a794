"""Chooses the pictures of one search's cases, within what its request allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cbir_core.index import number_of
from cbir_core.search import Level
from cbir_core.showing.stacks import Stack
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.search.examples import ResolvedExample
from orthanc_cbir.engine.search.nearest import Case
from orthanc_cbir.engine.search.pictures import Picture, PictureChooser, Scope, Shows, Wish, size_of
from orthanc_cbir.engine.search.request import Search


@dataclass(frozen=True)
class Card:
    case: Case
    picture: Picture


class Cards:
    def __init__(
        self,
        generation: Generation,
        chooser: PictureChooser,
        request: Search,
        like: Sequence[ResolvedExample],
        cases: Sequence[Case],
    ) -> None:
        """`cases` are all that will be asked for, so that the index is gone through once."""
        self._generation, self._chooser, self._request = generation, chooser, request
        asking = [each for each, ref in zip(like, request.like, strict=True) if not ref.is_feedback]
        self._shows_matches = any(each.is_one_image for each in asking or like)
        self._pointed_out = [each for each in asking if each.is_pointed_out]
        studies = [] if self._shows_matches else [case.authorised.study for case in cases]
        self._stacks = chooser.stacks(studies, request.filter) if studies else {}

    def of_result(self, case: Case) -> Card:
        request = self._request
        return Card(case, self._picture(case, request.level, Wish(request.text, request.labels)))

    def of_tile(self, case: Case, label: str | None) -> Card:
        return Card(case, self._picture(case, Level.STUDY, Wish(only=label)))

    def _picture(self, case: Case, level: Level, wish: Wish) -> Picture:
        hit, found, chooser = case.hit, case.authorised, self._chooser
        size = size_of(hit.region, hit.size_mm)
        own = Picture(Shows.MATCH, found.instance, found.series, hit.frame, hit.region, size)
        own = replace(own, finding=found.finding)
        if self._shows_matches:
            return own
        if level is Level.INSTANCE and self._request.like and not found.finding:
            return own
        scope, wish = self._scope(case, level), replace(wish, finding=hit.finding)
        if self._request.filter.marked:  # The library has filtered the finding itself.
            scope = Scope(found.study, None, found.instance.id)
        # Among a few views, the one that was found is the fitting one.
        stays = bool(self._request.like and scope.stacks and scope.stacks[0].are_views)
        offered = chain(
            chooser.pointed_out(scope, wish),
            chooser.estimates(scope, wish),
            [own] if self._is_worth_showing(own) else (),
            () if stays else chooser.overviews(scope),
        )
        return next(offered, None) or Picture(Shows.OVERVIEW, own.instance, own.series, own.frame)

    def _is_worth_showing(self, match: Picture) -> bool:
        """Whether it meets a key image of the query, or one of its findings well."""
        return bool(self._pointed_out and (match.region or not self._pointed_out[0].region))

    def _scope(self, case: Case, level: Level) -> Scope:
        """The series that was matched comes first. Without an example, the longest does."""
        found, request = case.authorised, self._request
        stacks: list[Stack] = self._stacks.get(number_of(found.study.id), [])
        own = [each for each in stacks if each.series == number_of(found.series.id, 4)]
        if level is Level.INSTANCE:
            entry = self._generation.entry(found.instance.id)
            keys = entry.keys if entry else ()
            frames = [replace(each, held=np.intersect1d(each.held, keys)) for each in own]
            return Scope(found.study, frames, found.instance.id)
        if level is Level.SERIES:
            return Scope(found.study, own)
        if request.like:
            searched = {each.partition for each in (own if request.own_modality else stacks)}
            others = [s for s in stacks if s.partition in searched and all(s is not o for o in own)]
            return Scope(found.study, own + others)
        return Scope(found.study, stacks)
