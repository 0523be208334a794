"""The internal `POST /events`, by which the host reports. No client can reach it."""

from collections import Counter
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from orthanc_cbir.engine.api.status import StatusReporter
from orthanc_cbir.engine.indexing.manager import GenerationManager
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.records.file import StoreFile
from orthanc_cbir.engine.text.updater import TextIndexUpdater


class Events(BaseModel):
    Url: str
    Token: str
    Settings: Any
    Stored: list[str]
    Deleted: list[str]
    DeletedStudies: list[str]
    Missed: bool
    Expected: bool = False
    """Whether the store held records when this Orthanc last heard of it."""


def routes(
    nodes: Nodes,
    generations: GenerationManager,
    texts: TextIndexUpdater,
    store: StoreFile,
    reporter: StatusReporter,
    metrics: Counter[str],
) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post("/events")
    def events(events: Events) -> dict[str, float]:
        """Take in what Orthanc has seen, and answer with the metrics and the marker."""
        store.require(expected=events.Expected)  # before the node's callers are served
        if nodes.register(events.Url, events.Token, events.Settings):
            generations.node_started()
        if events.Missed:
            generations.reconcile()
        for pipeline in generations.pipelines:
            pipeline.changes.report_events(events.Stored, events.Deleted)
        texts.instances_deleted(events.Deleted)
        texts.studies_changed(events.DeletedStudies)
        status = reporter.known()
        return {
            "Expected": not store.is_empty,
            "ready": status.Ready,
            "paused": status.Paused,
            "stalled": status.Problem is not None,
            "indexed_instances": status.Indexed,
            "pending_instances": status.Pending,
            "skipped_instances": status.Skipped,
            "failed_instances": status.Failed,
            "instances_per_second": status.Rate,
            **metrics,
        }

    return router
