"""Keeps the catalogue equal to the archive and the diagnoses."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from orthanc_cbir.engine.archive import Archive, is_listed
from orthanc_cbir.engine.background import Loop, Trouble, explain
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.diagnoses.cards import Cards
from orthanc_cbir.engine.diagnoses.catalogue import Card, Catalogue, discard
from orthanc_cbir.engine.diagnoses.labels import labels_by_study
from orthanc_cbir.engine.diagnoses.masking import Masker
from orthanc_cbir.engine.diagnoses.moves import Moves
from orthanc_cbir.engine.diagnoses.reports import read_reports
from orthanc_cbir.engine.diagnoses.sources import Diagnosis, Sources
from orthanc_cbir.engine.diagnoses.store import DiagnosisStore
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.settings import Settings

logger = logging.getLogger(__name__)

_AT_A_TIME, _FINGERPRINTS_AT_A_TIME = 50, 10
_LABEL_SECONDS = 3.0
_MOST_DELETIONS = 200_000


class Librarian:
    def __init__(self, settings: Settings, folder: DataFolder, archive: Archive) -> None:
        self._settings, self._archive = settings, archive
        self.store = DiagnosisStore(folder.path)
        self.sources = Sources(archive, self.store, settings.LabelPrefix)
        self._cards = Cards(settings, archive, self.store, self.sources)
        self._path = folder.index / "catalogue.sqlite"
        self.catalogue = Catalogue(self._path)
        self.moves = Moves(archive, self.sources, lambda s: self.catalogue.modified_from(s))
        self._lock, self._marking = threading.Lock(), threading.Condition()
        self._stale: dict[str, float] = {}
        """The studies to read again, each with the time since when, oldest first."""
        self._reading: dict[str, float] = {}
        self._deleted: deque[str] = deque(maxlen=_MOST_DELETIONS)
        self._walk: Iterator[str] | None = None
        self._walked_at = self._labels_due = 0.0
        self.walking = True
        """Whether the catalogue has yet to be compared with the whole archive."""
        self._restart = True
        self.loop = Loop("librarian", self._step)

    @property
    def behind(self) -> bool:
        return (
            bool(self.walking or self._deleted or self._stale or self._reading)
            or self.catalogue.lost
        )

    @property
    def pending(self) -> int:
        """How many studies may not yet be found by their words."""
        return max(len(self._stale) + len(self._reading), self.behind)

    def catch_up(self, seconds: float, *, and_walk: bool = False) -> bool:
        """Wait until all that has changed so far can be found. False if the time ran out."""
        now = time.monotonic()

        def is_done() -> bool:
            waiting = (next(iter(each.values()), now) for each in (self._reading, self._stale))
            return not (self._deleted or (and_walk and self.walking)) and min(waiting) >= now

        with self._marking:
            return self._marking.wait_for(is_done, seconds)

    def masker(self, study: Any) -> Masker:
        return self.sources.masker(study)

    def diagnosis(self, study: Any, caller: Caller, *, as_written: bool = False) -> Diagnosis:
        """Of a study as Orthanc describes it. A site may forbid the reports and not the images.

        The catalogue holds reports masked. With `as_written` they are read from Orthanc.
        """
        card = self.catalogue.get(study["ID"])
        if card and not all(map(caller.instance, card.documents)):
            return replace(self.sources.of(study, ""), reports_forbidden=True)
        if card and as_written:
            if not (reports := read_reports(self._archive, card.documents)).complete:
                raise Trouble("Orthanc's storage does not give a report of this study")
            return self.sources.of(study, reports.text)
        return self.sources.of(study, card.reports if card else "")

    def changed(self, studies: Iterable[str]) -> None:
        with self._marking:
            for study in studies:
                self._stale.setdefault(study, time.monotonic())
        self.loop.wake()

    def deleted(self, instances: Iterable[str]) -> None:
        """Any of them may be a report, which the index need never have seen."""
        self._deleted.extend(instances)
        self.loop.wake()

    def request_walk(self) -> None:
        """Compare with the whole archive, for what a crash or a restart made us miss."""
        with self._marking:
            self.walking = self._restart = True
        self.loop.wake()

    def refresh(self, studies: Iterable[str]) -> None:
        with self._lock:
            cards = {study: self._card(study) for study in studies}
            # Whether a diagnosis is withheld depends on the other studies with the same UID.
            known = (card or self.catalogue.get(study) for study, card in list(cards.items()))
            for uid in {card.uid for card in known if card}:
                cards |= {s: self._card(s) for s in self.catalogue.with_uid(uid) if s not in cards}
            gone = [study for study, card in cards.items() if not card]
            sources = [card.modified_from for card in cards.values() if card and card.modified_from]
            with self.catalogue.transaction():
                for study, card in cards.items():
                    if card:
                        self.catalogue.put(card)
                    else:
                        self.catalogue.delete(study)
        if uids := {uid for study in gone + sources for uid in self.store.owned_by(study)}:
            self.moves.read_jobs()
            for uid in uids:
                self.changed(self.moves.follow(uid))

    def _card(self, study: str) -> Card | None:
        try:
            return self._cards.make(study)
        except Trouble:
            raise
        except Exception as error:  # one odd study must not hold up all the others
            logger.error("Study %s cannot be found by text: %s", study, explain(error))
            return None

    def _step(self) -> float:
        if self.catalogue.lost:
            with self._lock:
                discard(self._path)
                self.request_walk()
                self.catalogue = Catalogue(self._path)
        if self._settings.LabelPrefix is not None and time.monotonic() > self._labels_due:
            self._follow_labels()
        while self._deleted:
            self.changed(self.catalogue.quoting(self._deleted[0]))
            self._deleted.popleft()
        with self._marking:
            # After a failure, the same ones are still here to be read.
            for study in list(islice(self._stale, _AT_A_TIME - len(self._reading))):
                self._reading.setdefault(study, self._stale.pop(study))
        if was_busy := bool(self._reading):
            self.refresh(self._reading)
        with self._marking:
            self._reading = {}
            self._marking.notify_all()
        if was_busy:
            return 0.0
        self.moves.take_fingerprints(due := self.store.fingerprints_due(_FINGERPRINTS_AT_A_TIME))
        pause = self._walk_on()
        return 0.0 if due else pause

    def _walk_on(self) -> float:
        began = time.monotonic()
        if self._restart or began - self._walked_at > 3600 * self._settings.ReconcileHours:
            self._restart = False
            try:
                self._walk, self._walked_at = self._all_studies(), began
            except Exception:
                self._restart = True
                raise
        if self._walk is None:
            return 1.0
        studies = list(islice(self._walk, _AT_A_TIME))
        if not studies:
            with self._marking:
                self._walk, self.walking = None, self._restart
                self._marking.notify_all()
        try:
            studies = [s for s in studies if not self._cards.is_current(self.catalogue.get(s))]
        finally:  # if Orthanc fails to answer, they all count as changed
            self.changed(studies)
        # Orthanc's database is left alone at least half of the time.
        self.loop.stopping.wait(time.monotonic() - began)
        return 0.0

    def _all_studies(self) -> Iterator[str]:
        """Those in the archive, and then those that only the catalogue has."""
        listed = np.sort(self._archive.studies())
        absent = (study for study in self.catalogue.studies() if not is_listed(listed, study))
        return chain(map(bytes.decode, listed), absent)

    def _follow_labels(self) -> None:
        """Orthanc has no event for a label, so they are polled, less often where that is slow."""
        began = time.monotonic()
        labelled = labels_by_study(self._archive, self.sources.untagged)
        now = {study: self.sources.tagged({"Labels": each}) for study, each in labelled.items()}
        known = self.catalogue.tagged()
        self.changed([s for s in now | known if now.get(s, []) != known.get(s, [])])
        self._labels_due = began + max(_LABEL_SECONDS, 50 * (time.monotonic() - began))
