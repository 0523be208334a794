"""Processor time of a search, an imported row and a clean restart, as the archive grows."""

import contextlib
import time

import numpy as np
import psutil

from benchmarks.common import report
from tests.pacs import NEWEST, ORTHANCS, Pacs
from tests.pixels.build import encode
from tests.postgresql import postgresql_server
from tests.scenes import MOTIFS, picture, scene

SMALL, DIAGNOSED, ROWS, SEARCHES, GETS = 1000, 100, 400, 30, 1000
OWN = "Orthanc's GET /studies/{id}"
_NUMBER = b"0123456789"
"""Stands for a study's number in the file that all stand-ins are made from."""


class Archive:
    """Studies of one tiny image each. Those past `indexed` are left out by a rule."""

    def __init__(self, pacs, server, indexed):
        self.pacs, self._server, self._indexed = pacs, server, indexed
        self.stored = []

    def grow(self, size):
        left_out = encode(self._image(_NUMBER.decode(), 0, "OT"))
        for n in range(len(self.stored), size):
            if self._indexed is None or n < self._indexed:
                content = encode(self._image(f"{n:010}", n, "DX"))
            else:
                content = left_out.replace(_NUMBER, b"%010d" % n)
            self.stored.append(self.pacs.store(content))
        self.wait(size)
        time.sleep(3)  # for the last studies to become stable

    def wait(self, seconds=300):
        """Like `settled`, but it asks seldom, since asking costs time too."""
        for _ in range(2 * seconds):
            time.sleep(0.5)
            status = self.pacs.http.get("/cbir/status").json()
            if status.get("Ready") and not (status["Pending"] or status["PendingText"]):
                return
        raise AssertionError(status)

    def diagnose(self, numbers, label):
        """Half of the rows name their study by UID, and half by accession number."""
        rows = [
            {"AccessionNumber": f"A{n:010}"} if n % 2 else {"StudyInstanceUID": f"2.25.1{n:010}"}
            for n in numbers
        ]
        written = self.pacs.post(
            "/cbir/diagnoses", {"Rows": [r | {"Labels": [label]} for r in rows]}
        )
        assert {row["State"] for row in written["Rows"]} == {"Shown"}

    def database_seconds(self):
        if not self._server:
            return 0.0
        seconds = sum(self._server.cpu_times()[:4])
        for child in self._server.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                seconds += sum(child.cpu_times()[:2])
        return seconds

    def seconds(self):
        """Used by Orthanc with its database, and by the engine without its workers."""
        [engine] = self.pacs.children("engine")
        orthanc, own = (sum(each.cpu_times()[:2]) for each in (engine.parent(), engine))
        return np.array([orthanc + self.database_seconds(), own])

    def milliseconds(self, work, count):
        before = self.seconds()
        work()
        return 1000 * (self.seconds() - before) / count

    @staticmethod
    def _image(number, seed, modality):
        return scene(
            pixels=picture(MOTIFS[seed % len(MOTIFS)], seed, side=64),
            Modality=modality,
            PatientID=f"P{number}",
            AccessionNumber=f"A{number}",
            StudyInstanceUID=f"2.25.1{number}",
            SeriesInstanceUID=f"2.25.2{number}",
            SOPInstanceUID=f"2.25.3{number}",
        )


def measure(archive):
    pacs, size = archive.pacs, len(archive.stored)
    chance = np.random.default_rng(size)

    def get():
        for n in chance.integers(size, size=GETS):
            pacs.get(f"/studies/{archive.stored[n]['ParentStudy']}")

    def search():
        for stored in archive.stored[:SEARCHES]:
            found = pacs.found({"Instance": stored["ID"]}, Filter={"Diagnosed": True}, Limit=20)
            assert len(found) == 20

    def import_rows():
        numbers = chance.choice(range(DIAGNOSED, size), ROWS, replace=False)
        archive.diagnose(numbers.tolist(), f"at {size}")
        archive.wait()

    search()
    costs = {
        OWN: archive.milliseconds(get, GETS) * [1, 0],
        "A search for 20 diagnosed cases": archive.milliseconds(search, SEARCHES),
        "An imported row": archive.milliseconds(import_rows, ROWS),
    }
    pacs.stop()
    before = archive.database_seconds()
    pacs.start()
    archive.wait()
    costs["A clean restart"] = 1000 * (archive.seconds() - [before, 0])
    for what, (orthanc, engine) in costs.items():
        report(f"{size:,}: {what}, ms", f"{orthanc + engine:.2f}", f"{orthanc:.2f} in Orthanc")
    return {what: cost.sum() for what, cost in costs.items()}


def run_on(folder, version, studies, indexed, server=None, **settings):
    rules = {"Exclude": [{"Modality": "OT"}], "LearnMinutes": None}
    with Pacs(folder, version, StableAge=1, SyncStorageArea=False, Cbir=rules, **settings) as pacs:
        archive = Archive(pacs, server, indexed)
        archive.grow(SMALL)
        archive.diagnose(range(DIAGNOSED), "first")
        archive.wait()
        small = measure(archive)
        archive.grow(studies)
        large = measure(archive)
    slowing = large.pop(OWN) / small.pop(OWN)
    report(f"Growth of {OWN}", f"{slowing:.2f}")
    for what in small:
        limit = f"{1.3 * max(slowing, 1):.2f} at most"
        report(f"Growth: {what}", f"{large[what] / small[what]:.2f}", limit)


def run(scratch, studies=50_000, indexed=None, database=None, version=None):
    version = version or NEWEST
    if database != "PostgreSQL":
        print(" SQLite")
        run_on(scratch / "sqlite", version, studies, indexed)
    if database != "SQLite":
        print(" PostgreSQL")
        plugin = ORTHANCS / version / "root/usr/share/orthanc/plugins/libOrthancPostgreSQLIndex.so"
        with postgresql_server() as (port, server):
            login = {
                "Host": "127.0.0.1",
                "Port": port,
                "Database": "postgres",
                "Username": "orthanc",
            }
            settings = {"Plugins": [str(plugin)], "PostgreSQL": login | {"EnableIndex": True}}
            run_on(scratch / "postgresql", version, studies, indexed, server, **settings)
