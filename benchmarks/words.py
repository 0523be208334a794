"""Searches by words among a million reports, and the rate at which the text index takes them in."""

import csv
import sqlite3
import statistics
import time
from contextlib import closing

from benchmarks.common import report
from cbir_core.text.reading import Lexicon
from orthanc_cbir.engine.text.index import Entry, StudyDocument, TextIndex
from orthanc_cbir.engine.text.words import StudyWords
from tests.shared import DATA

REPORTS, WRITTEN, BATCH = 1_000_000, 2000, 50
QUERIES = [
    "sarcoidosis",
    "pneumothorax",
    "pleural effusion",
    "no pneumothorax",
    "normal",
    '"heart size"',
    "lungs clear heart normal",
    "normal chest cardiomegaly effusion",
    "small calcified granuloma in the right upper lobe",
]
# Each real report stands for many, whose terms SQLite indexes without their being read again.
GROW = """
WITH RECURSIVE counted (row) AS (SELECT 1 UNION ALL SELECT row + 1 FROM counted WHERE row < {0})
INSERT INTO rows SELECT row, random() FROM counted;
INSERT INTO terms (rowid, said, spellings) SELECT row, terms, spellings
    FROM rows CROSS JOIN seeds ON seeds.rowid = 1 + row % {1} ORDER BY row
"""


def texts():
    with (DATA / "reports/indiana.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            parts = "indication", "findings", "impression"
            if row["findings"] or row["impression"]:
                yield "\n".join(f"{part.upper()}: {row[part]}" for part in parts if row[part])


def run(scratch):
    lexicon, reports = Lexicon.shipped(), list(texts())

    def words_of(text):
        return StudyWords.read(lexicon, [text])

    index = TextIndex(path := scratch / "catalogue.sqlite", lexicon)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA cache_size = -200000")
        connection.execute("CREATE TEMP TABLE seeds (terms, spellings)")
        seeds = [(each.terms, each.spellings) for each in map(words_of, reports)]
        connection.executemany("INSERT INTO seeds VALUES (?, ?)", seeds)
        connection.executescript(GROW.format(REPORTS, len(seeds)))
    report(f"Megabytes for {REPORTS:,} reports", f"{path.stat().st_size / 1e6:.0f}")

    for query in QUERIES:
        rounds = []
        for _ in range(5):
            began, spent = time.perf_counter(), time.process_time()
            assert index.matching(query)
            rounds.append((time.perf_counter() - began, time.process_time() - spent))
        wall, processor = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
        report(f"{query}: ms (processor)", f"{wall:.0f} ({processor:.0f})", "200 at most")

    for what in "new", "changed":
        began, spent = time.perf_counter(), time.process_time()
        for first in range(0, WRITTEN, BATCH):
            with index.transaction():
                for number in range(first, first + BATCH):
                    text = reports[(number + len(what)) % len(reports)]
                    index.put(
                        str(number), StudyDocument(str(number), Entry(), words_of(text), True)
                    )
        wall, processor = time.perf_counter() - began, time.process_time() - spent
        rates = f"{WRITTEN / wall:.0f} ({WRITTEN / processor:.0f})"
        report(f"Read and written a second, {what} (of processor time)", rates, "500 at least")
