"""64 clients search without pause for a minute, while another uses Orthanc's own routes."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import urllib3

from benchmarks.common import ct_studies, report
from tests.pacs import Pacs

CLIENTS, SECONDS, SLICES = 64, 60, 600


def search(url, instances, until):
    """Keeps its connection and ignores Retry-After, as the worst of clients would."""
    pool, answers = urllib3.PoolManager(retries=False, timeout=60), Counter()
    for instance in itertools.cycle(instances):
        if time.monotonic() > until:
            return answers
        try:
            response = pool.request("GET", f"{url}/instances/{instance}/similar")
            clean = response.status == 503 and "Retry-After" in response.headers
            answers[response.json()["Error"] if clean else response.status] += 1
        except urllib3.exceptions.HTTPError as error:
            answers[type(error).__name__] += 1
    raise AssertionError


def own_routes(url, until):
    waits = []
    while time.monotonic() < until:
        began = time.perf_counter()
        assert (
            urllib3.request(
                "GET", f"{url}/studies", headers={"Connection": "close"}, timeout=60
            ).status
            == 200
        )
        waits.append(1000 * (time.perf_counter() - began))
        time.sleep(0.1)
    return "{:.0f}, {:.0f}".format(*np.percentile(waits, [50, 100]))


def run(scratch):
    with Pacs(scratch / "pacs") as pacs:
        instances = [
            pacs.store(f.read_bytes())["ID"] for f in ct_studies(scratch / "files", SLICES)
        ]
        pacs.settled(600)
        report(
            "Orthanc's /studies when idle: median and worst, ms",
            own_routes(pacs.url, time.monotonic() + 3),
        )
        until = time.monotonic() + SECONDS
        with ThreadPoolExecutor(CLIENTS) as clients:
            running = [
                clients.submit(search, pacs.url, instances[n:], until) for n in range(CLIENTS)
            ]
            report("The same under the rush", own_routes(pacs.url, until))
        answers = sum((client.result() for client in running), Counter())
    report("Searches answered", answers.pop(200, 0))
    report("Turned away with a clean 503", answers.pop("Busy", 0))
    report(f"Anything else {dict(answers) or ''}", answers.total(), "0")
