"""Without an access filter, a search asks a real Orthanc little, and by the routes that stay flat."""

import re

from benchmarks.growth import Archive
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

    # The background's requests are in the log too, now and then.
    searching, showing = (
        min((requests_during(pacs, work) for _ in range(3)), key=len) for work in (search, show)
    )
    print(searching, showing)
    assert 3 <= len(searching) <= 25 and len(showing) <= 4
    assert not any(map(SLOW.match, searching + showing))
