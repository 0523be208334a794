"""Clients that write diagnoses, reports and findings without pause, and note what was answered."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.pacs import eventually
from tests.scenes import scene

KINDS = "diagnoses", "reports", "findings"


class Writers:
    """Each write's text is a word of its own. They go to one study, which nothing else changes."""

    def __init__(self, pacs):
        self._pacs, self._source = pacs, scene()
        self._stored = pacs.store(self._source)
        self._diagnosis = f"/cbir/diagnoses/{self._source.StudyInstanceUID}"
        self._numbers = itertools.count()
        self._acknowledged = {kind: set() for kind in KINDS}
        self._unanswered = []
        self._finding = eventually(self._first_finding)
        for kind in KINDS:  # so that there is something to lose, however slow the machine is
            eventually(lambda kind=kind: self._send(pacs.http, kind, "word").is_success)
            self._acknowledged[kind].add("word")

    @contextlib.contextmanager
    def writing(self):
        stop = threading.Event()
        with ThreadPoolExecutor(len(KINDS)) as pool:
            running = [pool.submit(self._write_until, kind, stop) for kind in KINDS]
            try:
                yield
            finally:
                stop.set()
        for each in running:
            each.result()

    def check_and_remove(self):
        """Assert that every acknowledged write is stored, and return the counts."""
        pacs = self._pacs
        pacs.settled()
        stored = {
            "diagnoses": pacs.get(f"{self._diagnosis}/history")["Versions"],
            "reports": pacs.get(self._diagnosis)["MaskedReports"],
            "findings": pacs.get(f"{self._finding}/history")["Versions"],
        }
        for kind, versions in stored.items():
            lost = self._acknowledged[kind] - {each["Text"] for each in versions}
            assert not lost, f"{kind} lost: {lost}"
            assert pacs.found(Text=versions[0]["Text"]) == [self._stored["ParentStudy"]]
        pacs.delete(self._finding)
        pacs.delete(f"/instances/{self._stored['ID']}")
        counts = {f"{kind} acknowledged": len(self._acknowledged[kind]) for kind in KINDS}
        return counts | {"writes refused or cut off": len(self._unanswered)}

    def _first_finding(self):
        body = {"Instance": self._stored["ID"], "Region": [0.25, 0.25, 0.5, 0.5], "Text": "first"}
        return "/cbir/findings/" + self._pacs.post("/cbir/findings", body)["ID"]

    def _write_until(self, kind, stop):
        with self._pacs.client() as client:
            while not stop.is_set():
                word = f"word{next(self._numbers)}"
                try:
                    answer = self._send(client, kind, word)
                    assert answer.status_code in (200, 503), answer.text
                except httpx.TransportError:
                    answer = None
                if answer is not None and answer.is_success:
                    self._acknowledged[kind].add(word)
                else:
                    self._unanswered.append(word)
                    stop.wait(0.1)

    def _send(self, client, kind, word):
        if kind != "reports":
            route = self._diagnosis if kind == "diagnoses" else self._finding
            return client.put(route, json={"Text": word})
        named = {key: self._source.get(key) for key in ("StudyInstanceUID", "PatientID")}
        return client.post("/cbir/reports", json=named | {"ReportID": word, "Text": word})
