"""The routes of the records, on a stepped engine and an Orthanc in memory."""

import json

from fastapi.testclient import TestClient

from orthanc_cbir.engine.api import create_app, diagnoses, findings, reports
from orthanc_cbir.engine.records import notes
from orthanc_cbir.engine.workers.documents import Documents
from tests.engine.memory_orthanc import MemoryOrthanc, nodes_of
from tests.engine.stepped import HashingDecoders, SteppedEngine, image


def text_of(engine, study):
    """The note and the reports that a study shows now."""
    return "\n\n".join(engine.reader().case(engine.archive.study(study)).texts)


def shown_with(engine, study):
    return set(text_of(engine, study).split())


def give(engine, uid, text, patient="", labels=()):
    return notes.put(engine.access(), notes.Submission(uid, labels, text, patient), None)


class Site:
    def __init__(self, folder):
        self.orthanc = MemoryOrthanc()
        self.engine = SteppedEngine(self.orthanc, folder)
        self.serve()

    def serve(self):
        cases = self.engine.cases
        app = create_app(
            nodes_of(self.orthanc),
            reports.routes(cases.records, cases.intake, Documents(None, HashingDecoders())),
            diagnoses.routes(cases.records),
            findings.routes(cases.records),
        )
        self.client = TestClient(app)
        self.filter(False)

    def filter(self, is_on, user="ris"):
        described = {"User": user, "Node": ["memory", "token"], "Headers": {}, "Query": ""}
        self.client.headers["Cbir-Caller"] = json.dumps(described | {"Filtered": is_on})

    def store(self, patient="P1", uid="1.1", number="A1", **tags):
        study = self.orthanc.store(image(patient, uid, AccessionNumber=number, **tags)).study
        self.engine.settle()
        return study

    def post(self, body):
        answer = self.client.post("/cbir/reports", json=body)
        assert answer.status_code == 200, answer.text
        return answer.json()["Reports"]

    def send(self, text="mass", **keys):
        [outcome] = self.post({"AccessionNumber": "A1", "Text": text} | keys)
        return outcome

    def delete(self, study):
        self.orthanc.delete(study)
        self.engine.settle()

    def shown(self, *studies):
        self.engine.settle()
        texts = [text_of(self.engine, study) for study in studies]
        searchable = set(self.engine.texts.index._query("SELECT id FROM entries WHERE diagnosed"))
        assert [(study,) in searchable for study in studies] == list(map(bool, texts))
        return texts
