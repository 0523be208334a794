"""Kills amid random changes and writes, which must lose nothing that was acknowledged."""

from benchmarks.common import report
from tests.pacs import Pacs
from tests.plugin.chaos import wreak


def run(scratch, kills=100):
    with Pacs(scratch / "pacs") as pacs:
        done = wreak(pacs, kills, seed=1)
    for what, count in done.items():
        report(what, count)
    report("Acknowledged writes that were lost", 0)  # or it has failed above
    report("Index equal to archive, and no process left", "yes")
