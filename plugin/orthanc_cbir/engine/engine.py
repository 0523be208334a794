"""The engine's parts, put together."""

from collections import Counter
from pathlib import Path

from orthanc_cbir.engine.archive import Archive
from orthanc_cbir.engine.background import Loop
from orthanc_cbir.engine.diagnoses.librarian import Librarian
from orthanc_cbir.engine.diagnoses.retention import purge
from orthanc_cbir.engine.files import Files
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.indexing.keeper import Keeper
from orthanc_cbir.engine.indexing.pipeline import Site
from orthanc_cbir.engine.learner import Learner
from orthanc_cbir.engine.settings import Settings, SettingsError, check_node
from orthanc_cbir.engine.thumbnails import Thumbnails
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.process import BACKGROUND

_MOST_DECODERS = 64
_RETENTION_SECONDS = 3600
_QUERY_DECODERS, _QUERY_NICENESS = 3, 5


class Engine:
    def __init__(self, settings: Settings, archive: Archive, data: Path, *, crashed: bool) -> None:
        folder = DataFolder(data)
        files = Files(archive, folder)
        self._pause_mark = data / "paused"
        self._paused = self._pause_mark.exists()
        seconds = settings.DecodeSeconds
        # At least two, so that a file which hangs one holds up nothing else.
        decoders = Decoders(min(max(settings.Threads, 2), _MOST_DECODERS), BACKGROUND, seconds)
        librarian = Librarian(settings, folder, archive)
        self.site = Site(
            settings, folder, archive, files, decoders, librarian, lambda: self._paused
        )
        self.query_decoders = Decoders(_QUERY_DECODERS, _QUERY_NICENESS, seconds)
        self.thumbnails = Thumbnails(files, self.query_decoders)
        self.tallies: Counter[str] = Counter(searches=0, search_milliseconds=0)
        self.keeper = Keeper(self.site, settings.method, after_crash=crashed)
        self.learner = Learner(self.site, self.keeper)
        for loop in (
            self.keeper.loop,
            librarian.loop,
            self.learner.loop,
            Loop("retention", self._retain),
        ):
            loop.start()

    def greet(self, url: str, token: str, settings: object) -> None:
        """While a node was away, anything may have happened to the archive."""
        nodes = self.site.archive.nodes
        if nodes.knows(url, token) or nodes.was_replaced(token):
            return
        try:
            check_node(settings, self.site.settings)
        except SettingsError as error:
            nodes.refuse(url, str(error))
            raise
        nodes.add(url, token)
        for pipeline in self.keeper.pipelines:
            pipeline.follower.rewind()
        self.reconcile()

    def reconcile(self) -> None:
        for pipeline in self.keeper.pipelines:
            pipeline.reconciler.request()
        self.site.librarian.request_walk()

    def set_paused(self, paused: bool) -> None:
        """A pause outlasts a restart."""
        if paused:
            self._pause_mark.touch()
        else:
            self._pause_mark.unlink(missing_ok=True)
        self._paused = paused
        for pipeline in self.keeper.pipelines:
            pipeline.indexer.loop.wake()

    def _retain(self) -> float:
        days = self.site.settings.DiagnosisRetentionDays
        if self.site.librarian.behind:
            return 1.0
        purge(self.site.librarian, days)
        return min(_RETENTION_SECONDS, (days or 1) * 86400 / 4)
