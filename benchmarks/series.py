"""How often a card shows its case's lesion, among whole series in one real Orthanc.

docs/reference/methods.md has the method, under "Whole studies".
"""

import statistics
import time
from collections import Counter
from dataclasses import dataclass, field

import cv2
import numpy as np

from cbir_core.arrays import spread
from cbir_core.evaluation.lesion import Lesion
from cbir_core.evaluation.shown import DRAWS, FINDINGS, FIRST, Card, shares
from cbir_core.pixels.framing import Box
from tests.pacs import Pacs, eventually
from tests.shared import DATA
from tests.whole_series import KINDS, Patient, Slice, named, read_patients, store_patients

PAGE = 20
NOTHING, REPORTS, TAUGHT = "nothing", "reports", "findings"
"""What the archive knows. Findings come on top of the reports."""
_TILE, _SHEET_ROWS = 176, 6


@dataclass(frozen=True)
class Figure:
    set: str
    by: str
    """`study`, `mark`, `word`, or `among`: by study, passing over the cases without a lesion."""
    known: str
    target: str = ""

    @property
    def name(self):
        return f"{self.by}-{self.known}"


FIGURES = [
    Figure("gliomas", "study", NOTHING, "0.65"),
    Figure("gliomas", "mark", NOTHING, "0.80; 0.66"),
    Figure("bleeds", "mark", NOTHING, "0.40"),
    Figure("livers", "mark", NOTHING, "0.10 over release 841f37e"),
    Figure("bleeds", "mark", REPORTS, "0.55"),
    Figure("bleeds", "word", REPORTS, "0.60"),
    Figure("bleeds", "among", REPORTS, "0.60"),
    Figure("gliomas", "study", TAUGHT, "0.85; 0.70"),
    Figure("gliomas", "word", TAUGHT, "0.85; 0.70"),
    Figure("bleeds", "word", TAUGHT),
    Figure("bleeds", "among", TAUGHT),
    Figure("livers", "word", TAUGHT, "0.45"),
]
"""In the order of what is known, so that the archive changes seldom."""


@dataclass(frozen=True)
class Hit:
    patient: Patient
    slice: Slice
    box: Box | None
    shows: str

    def card(self, kind):
        """A lesion of another set is a miss."""
        slices, region = self.patient.slices, self.slice.region
        lesions = [bool(each.labels) and self.patient.kind == kind for each in slices]
        on_lesion = bool(region) and Lesion(region, None, (1, 1)).is_under(self.box)
        return Card(lesions, slices.index(self.slice), on_lesion)


@dataclass
class Row:
    """The pages of one printed line."""

    pages: list[tuple[Patient | str, list[Hit]]] = field(default_factory=list)
    places: int = 0

    def add(self, query, hits, places):
        self.pages.append((query, hits[:places]))
        self.places += places


class Archive:
    """The stored patients, with the reports and findings that a figure needs."""

    def __init__(self, pacs, patients):
        self.pacs, self.patients = pacs, store_patients(pacs, patients)
        held = self.patients.values()
        self._slices = {p.instance_uid(one): (p, one) for p in held for one in p.slices}
        eventually(lambda: pacs.post("/cbir/admin/resume") is not None)
        self.status = pacs.settled(7200)
        # An earlier run leaves what its last figure needed.
        counts = {study: pacs.get(f"/studies/{study}/cbir") for study in self.patients}
        self._reported = {study for study, each in counts.items() if each["Reports"]}
        self._marked = {study for study, each in counts.items() if each["Findings"]}
        self._learnt_from = None

    def know(self, *, reports, teachers=()):
        """Leaves all reports or none, and one finding for each of `teachers`."""
        pacs = self.pacs
        for study in self._marked:
            for finding in pacs.get(f"/studies/{study}/cbir/findings"):
                pacs.delete(f"/cbir/findings/{finding['ID']}")
        wanted = set(self.patients) if reports else set()
        for study in self._reported - wanted:
            pacs.delete(f"/cbir/reports/{self.patients[study].study_uid}")
        if missing := wanted - self._reported:
            pacs.post("/cbir/reports", [self.patients[study].report() for study in sorted(missing)])
        self._reported = wanted
        if self._learnt_from != wanted:
            pacs.settled(3600)
            route = "/cbir/admin/learn" if reports else "/cbir/admin/unlearn"
            pacs.http.post(route, json={}, timeout=3600).raise_for_status()
            self._learnt_from = wanted
        self._marked = {study for study, each in self.patients.items() if each in teachers}
        for teacher in teachers:
            self._save(teacher)
        pacs.settled(3600)

    def _save(self, patient):
        key = patient.key_slice
        (found,) = self.pacs.http.post("/tools/lookup", content=patient.instance_uid(key)).json()
        finding = {"Instance": found["ID"], "Region": key.region, "Labels": named(key.labels)}
        self.pacs.post("/cbir/findings", finding)

    def search(self, body, enough):
        """The hits, page by page until they are `enough`, and the seconds of the first page."""
        hits, seconds = [], None
        while True:
            start = time.perf_counter()
            answer = self.pacs.post("/cbir/search", body | {"Limit": PAGE, "Offset": len(hits)})
            seconds = seconds or time.perf_counter() - start
            for each in answer["Results"]:
                patient, one = self._slices[each["Tags"]["SOPInstanceUID"]]
                box = each["Region"] and Box(*each["Region"])
                hits.append(Hit(patient, one, box, each.get("Shows", "")))
            if enough(hits) or not answer["More"] or not answer["Results"]:
                return hits, seconds


def request(by, query):
    if by == "word":
        return {"Text": query}
    if by == "mark":
        key = query.key_slice
        return {"Like": [{"SOPInstanceUID": query.instance_uid(key), "Region": key.region}]}
    return {"Like": [{"StudyInstanceUID": query.study_uid}]}


def rounds(figure, cases, most):
    """The queries of each round, and the other patients whose findings are saved for it."""
    boxed = [each for each in cases if each.key_slice]
    patients = boxed if figure.by == "mark" else cases
    sample = [patients[place] for place in spread(len(patients), most or len(patients))]
    asking = KINDS[figure.set].words if figure.by == "word" else sample
    if figure.known != TAUGHT:
        yield asking, []
        return
    for draw in range(min(DRAWS, most or DRAWS)):
        drawn = [boxed[place] for place in np.random.default_rng(draw).permutation(len(boxed))]
        queries = asking if figure.by == "word" else asking[draw::DRAWS]
        yield queries, [each for each in drawn if each not in queries][:FINDINGS]


def measure(archive, figure, most):
    """The rows of a figure by what they add to its name, and the seconds of each search."""
    kind = KINDS[figure.set]
    cases = [each for each in archive.patients.values() if each.kind == kind and each.labels]
    rows, times = {}, []
    for queries, teachers in rounds(figure, cases, most):
        archive.know(reports=figure.known != NOTHING, teachers=teachers)

        def kept(hits, left_out=teachers):
            among = [hit for hit in hits if figure.by != "among" or hit.patient in cases]
            return [hit for hit in among if hit.patient not in left_out]

        for query in queries:
            hits, seconds = archive.search(
                request(figure.by, query), lambda x: figure.by != "word" and len(kept(x)) >= FIRST
            )
            times.append(seconds)
            lines = {"": kept(hits, [])}
            if teachers:
                lines["  without the teaching cases"] = kept(hits)
            for name, found in lines.items():
                # Words may fit fewer than ten cases. Any other search should fill its places.
                fitting = [hit for hit in found if hit.patient in cases]
                places = min(FIRST, len(fitting)) if figure.by == "word" else FIRST
                rows.setdefault(name, Row()).add(query, found, places)
            if figure.by == "word":
                name = "  all that fit" + ", but those" * bool(teachers)
                rows.setdefault(name, Row()).add(query, fitting, len(fitting))
    return rows, times


def print_figure(figure, rows, times):
    for name, row in rows.items():
        hits = [hit for _, page in row.pages for hit in page]
        got = shares([hit.card(KINDS[figure.set]) for hit in hits], row.places)
        box = "" if figure.set == "bleeds" else f"{got.box:.2f}"  # nearly no slice has a region
        cells = f"{got.shown:.2f}", box, f"{got.middle_slice:.2f}", f"{got.chance:.2f}", row.places
        if name:
            print_line(name, *cells)
        else:
            reasons = Counter(hit.shows for hit in hits if hit.shows).most_common()
            notes = [f"target {figure.target}"] * bool(figure.target)
            notes += [f"{reason} {count}" for reason, count in reasons]
            seconds = f"{statistics.median(times):.2f}"
            print_line(f"{figure.set} {figure.name}", *cells, seconds, note=", ".join(notes))


def print_line(name, *cells, note=""):
    print(f"  {name:<30}{''.join(f'{x:>8}' for x in cells)}   {note}".rstrip(), flush=True)


def tile(hit):
    """The true region is green and the answer's red. So are the words, if it shows no lesion."""
    picture = cv2.resize(
        cv2.imread(str(hit.slice.path)), (_TILE, _TILE), None, 0, 0, cv2.INTER_AREA
    )
    green, red = (0, 255, 0), (80, 80, 255)
    for box, colour in (hit.slice.region, green), (hit.box, red):
        if box:
            cv2.rectangle(picture, [round(each * _TILE) for each in box], colour)
    words = f"{hit.slice.number}/{len(hit.patient.slices)} {hit.shows}"
    words += "" if hit.patient.labels else " normal"
    cv2.putText(picture, words, (2, 12), 0, 0.4, green if hit.slice.labels else red)
    return picture


def write_sheet(file, row):
    """One line for each of a few queries: its key slice or its words, and then its cards."""
    pages = [row.pages[place] for place in spread(len(row.pages), _SHEET_ROWS)]
    sheet = np.zeros((len(pages) * _TILE, (1 + FIRST) * _TILE, 3), np.uint8)
    for top, (query, hits) in zip(range(0, len(sheet), _TILE), pages, strict=True):
        line = sheet[top : top + _TILE]
        if isinstance(query, str):
            cv2.putText(line, query, (2, _TILE // 2), 0, 0.35, (255, 255, 255))
        else:
            key = query.key_slice or next(each for each in query.slices if each.labels)
            line[:, :_TILE] = tile(Hit(query, key, None, "query"))
        for place, hit in enumerate(hits, 1):
            line[:, place * _TILE : (place + 1) * _TILE] = tile(hit)
    file.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(file), sheet)


def run(scratch, sets=None, figures=None, most=None, data=None, archive=None, sheets=None):
    data = data or DATA
    present = [name for name in KINDS if (data / name / "labels.csv").exists()]
    for name in sorted(KINDS.keys() - present):
        print(f"  {data / name} has no labels.csv, and is left out. Its make.py writes it.")
    chosen = [
        each
        for each in FIGURES
        if each.set in set(present) & set(sets or KINDS)
        and (not figures or {each.name, each.by, each.known} & set(figures))
    ]
    if not chosen:
        names = ", ".join(f"{each.set} {each.name}" for each in FIGURES)
        raise SystemExit(f"No figure fits. They are: {names}.")
    with Pacs(archive or scratch / "pacs", Cbir={"LearnMinutes": None}) as pacs:
        try:
            stored = Archive(pacs, [each for x in present for each in read_patients(data / x)])
            print(f"  {len(stored.patients)} patients, {stored.status['Indexed']} slices")
            print(
                f"  The {FINDINGS} cases whose findings teach are never a query, but may be hits."
            )
            print_line("", "shown", "box", "middle", "chance", "cards", "seconds")
            for figure in chosen:
                rows, times = measure(stored, figure, most)
                print_figure(figure, rows, times)
                if sheets:
                    write_sheet(sheets / f"{figure.set}-{figure.name}.png", rows[""])
        finally:
            pacs.stop()  # or the next start would walk the whole archive
