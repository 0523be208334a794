"""Counts the requests that reach a real Orthanc, from its log."""

import re


def requests_during(pacs, work):
    """Return those beside the one that `work` makes itself, with any from the background."""
    pacs.http.put("/tools/log-level-http", content="verbose").raise_for_status()
    try:
        start = len(pacs.log)
        work()
        # Orthanc 1.13 logs each again as it ends, with its time.
        return re.findall(r"\(http\) ((?:GET|POST) /\S*)$", pacs.log[start:], re.MULTILINE)[1:]
    finally:
        pacs.http.put("/tools/log-level-http", content="default").raise_for_status()
