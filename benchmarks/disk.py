"""Bytes on disk for each image of the default method, with codes, queue and all tables."""

import hashlib
import uuid

from benchmarks import grown
from benchmarks.common import report
from cbir_core.index import EncodedInstance
from orthanc_cbir.engine.indexing.generation import Generation
from orthanc_cbir.engine.indexing.outcomes import Encoded
from orthanc_cbir.engine.indexing.queue import Lane
from orthanc_cbir.engine.orthanc.resources import Instance

IMAGES = 50_000


def identifier(*parts):
    return hashlib.sha1(repr(parts).encode()).digest().hex("-", 4)


def run(scratch):
    # New instances are queued and committed without a question to Orthanc.
    generation = Generation(scratch, grown.METHOD, archive=None, on_changed=lambda _: None)
    for number, (facts, features) in enumerate(grown.studies()):
        outcomes = {}
        for place in range(len(features)):
            instance, series = identifier(number, place), identifier(number, "series")
            stored = Instance(instance, series, str(uuid.uuid4()), 0, place, "")
            described = EncodedInstance(
                facts, [0], [uuid.uuid4().bytes], features[place : place + 1]
            )
            outcomes[instance] = Encoded(stored, identifier(number), described)
        generation.enqueue_if_changed(list(outcomes), Lane.BACKLOG)
        generation.commit_results(outcomes)
        if (count := len(generation.index)) >= IMAGES:
            break
    size = sum(file.stat().st_size for file in scratch.iterdir())
    report(f"With {count:,} images", f"{size / count:.0f}", "6 KB at most")
