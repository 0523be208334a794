"""What a search and a picture cost on Orthanc 1.13 with SQLite, at 60 instances and at 500,000."""

import sqlite3
from contextlib import closing
from functools import partial

from benchmarks.common import report
from benchmarks.growth import Archive
from orthanc_cbir.cli.connection import connect
from orthanc_cbir.cli.server.checks import look_up_advice
from tests.pacs import Pacs
from tests.request_count import requests_during

SMALL, ROUNDS = 60, 20
SERIES, INSTANCE = 3, 4
"""As Orthanc's table `Resources` numbers its levels."""
ADDED = {SERIES: 5000, INSTANCE: 500_000 - SMALL}
SEARCH = "A search for 20 diagnosed cases"


def add_rows(database):
    """The rows have no tags and no parents. They stand for what a look-up has to go through."""
    with closing(sqlite3.connect(database)) as connection, connection:
        rows = ((level, f"{level}{n:043}") for level, count in ADDED.items() for n in range(count))
        connection.executemany("INSERT INTO Resources(resourceType, publicId) VALUES (?, ?)", rows)


def measure(archive):
    pacs = archive.pacs

    def search(level, key, stored):
        assert len(pacs.found({level: stored[key]}, Filter={"Diagnosed": True}, Limit=20)) == 20

    def get(route, stored):
        pacs.http.get(route.format_map(stored)).raise_for_status()

    works = {
        SEARCH: partial(search, "Instance", "ID"),
        "The same by a study": partial(search, "Study", "ParentStudy"),
        "A picture's values": partial(get, "/instances/{ID}/cbir/values"),
        "A series' slices": partial(get, "/instances/{ID}/cbir/slices"),
        "A study's key images": partial(get, "/studies/{ParentStudy}/cbir/key-images"),
    }
    costs = {}
    for what, work in works.items():
        work(archive.stored[-1])
        requests = requests_during(pacs, partial(work, archive.stored[-2]))
        rounds = partial(list, map(work, archive.stored[:ROUNDS]))
        orthanc, engine = archive.milliseconds(rounds, ROUNDS)
        costs[what] = orthanc + engine
        beside = f"{orthanc:.1f} in Orthanc, {len(requests)} requests"
        report(f"{what}, ms", f"{costs[what]:.1f}", beside)
    report("`doctor` advises an index", str(bool(look_up_advice(connect(pacs.url, None)))))
    return costs


def run(scratch):
    settings = {"StableAge": 1, "SyncStorageArea": False, "Cbir": {"LearnMinutes": None}}
    with Pacs(scratch, "1.13", **settings) as pacs:
        archive = Archive(pacs, None, None)
        archive.grow(SMALL)
        archive.diagnose(range(SMALL), "first")
        archive.wait()
        print(f" {SMALL} instances")
        small = measure(archive)
        pacs.stop()
        add_rows(next(path for path in scratch.rglob("index") if path.is_file()))
        pacs.start()
        archive.wait()
        print(f" {SMALL + ADDED[INSTANCE]:,} instances")
        large = measure(archive)
    for what in small:
        limit = "1.5 at most" if what == SEARCH else ""
        report(f"Growth: {what}", f"{large[what] / small[what]:.2f}", limit)
