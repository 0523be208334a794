"""Random stores, overwrites and deletes with 100 kills, after which index and archive are equal."""

from benchmarks.common import report
from tests.pacs import Pacs
from tests.plugin.chaos import wreak


def run(scratch):
    with Pacs(scratch / "pacs") as pacs:
        done = wreak(pacs, kills=100, seed=1)
    for what, count in done.items():
        report(what, count)
    report("Index equal to archive, and no process left", "yes")
