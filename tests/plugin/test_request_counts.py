"""Without an access filter, a search asks a real Orthanc little, by routes that stay flat."""

import re

from benchmarks.growth import Archive
from tests.pacs import eventually
from tests.request_count import requests_during

SLOW = re.compile("GET /instances/[^/]+$")


def test_a_search_for_twenty_diagnosed_cases_makes_at_most_25_requests(pacs):
    stored = [pacs.store(Archive._image(f"{n:010}", n, "DX")) for n in range(24)]
    pacs.settled()
    Archive(pacs, None, None).diagnose(range(24), "gout")
    pacs.settled()

    def search():
        found = pacs.found({"Instance": stored[0]["ID"]}, Filter={"Diagnosed": True}, Limit=20)
        assert len(found) == 20

    def show():
        pacs.http.get(f"/instances/{stored[0]['ID']}/cbir/thumbnail").raise_for_status()

    def holds(work, most):
        requests = requests_during(pacs, work)
        assert 3 <= len(requests) <= most and not any(map(SLOW.match, requests)), requests
        return True

    # The background's requests are in the log too, now and then.
    eventually(lambda: holds(search, 25), 20)
    eventually(lambda: holds(show, 4), 20)
