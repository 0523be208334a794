"""Diagnoses as CSV: an export is read to the letter, and what people type is tidied."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import orthanc_cbir
from cbir_core.spreadsheet import guarded, unguarded
from orthanc_cbir.cli.diagnoses.diagnosis_table import read_table, write_table

AWKWARD = ["'", '"', ",", ";", " ", "\t", "\r", "\n", "\r\n", "=", "-", "@", "+", "\0", "\x1a"]
AWKWARD += ["\x85", "\xa0", "\u2028", "\ufeff", "\\", "0", "1E+5", "1.23E+11", "Text", "骨"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=8).map("".join)
NAMES = TEXTS.map(lambda text: "".join(filter(str.isprintable, text))).filter(bool)
ITEMS = st.fixed_dictionaries(
    {
        "StudyInstanceUID": st.just("1.2.3") | NAMES,
        "PatientID": st.none() | TEXTS.map(str.strip).filter(bool),
        "Labels": st.lists(NAMES.map(str.strip).filter(bool), max_size=3),
        "Text": TEXTS,
        "Author": st.none() | TEXTS.filter(bool),
        "Time": st.sampled_from([None, "2025-03-31T14:30:00Z", "2025-03-31T14:30:00.123456Z"]),
    }
).filter(lambda item: item["Labels"] or item["Text"])
ITEM = {
    "StudyInstanceUID": "1.2.3",
    "PatientID": "007",
    "Labels": ["gout"],
    "Text": "Erosion",
    "Author": "alice",
    "Time": "2025-03-31T14:30:00Z",
}
FIRST_RELEASE = "\ufeffStudyInstanceUID,PatientID,Labels,Text\r\n"
GUARDS = [
    *((f"{sign}1", f"'{sign}1") for sign in "=+-@"),
    ("gout;=1+1", "gout;'=1+1"),
    ("gout; -a;@b", "gout;' -a;'@b"),
    ('a;"=1', "a;'\"=1"),
    (' " =1', "' \" =1"),
    *((text, text) for text in ("T2-weighted; a=b", "a,=1", "'quoted';", "")),
]


@pytest.fixture(scope="module")
def page_cells(tmp_path_factory):
    """What the page's "Save as CSV" writes for each text of `GUARDS`."""
    folder, texts = tmp_path_factory.mktemp("page"), [text for text, _ in GUARDS]
    shutil.copytree(Path(orthanc_cbir.__file__).parent / "web" / "app", folder / "app")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "save.js").write_text(
        'import { spreadsheet } from "./app/takeaway/spreadsheet.js";'
        f"process.stdout.write(spreadsheet({json.dumps([[t] for t in ['Description', *texts]])}));"
    )
    table = subprocess.check_output(["node", folder / "save.js"], encoding="utf-8-sig")
    cells = [row["Description"] for row in csv.DictReader(io.StringIO(table))]
    return dict(zip(texts, cells, strict=True))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Each row of a file, or what is wrong with it."""
    file = tmp_path_factory.mktemp("table") / "table.csv"

    def read(content):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return [entry.fault or entry.row for entry in read_table(file)]

    return read


@settings(max_examples=200)
@given(st.lists(ITEMS, max_size=4))
@example([ITEM | {"Text": "=" + '"\r' * 49_999 + " "}])
@example([ITEM | {"Labels": ["gout", "=1+1", "'-"], "Text": "\n=1;'+2\r\n- a\t@b"}])
@example([ITEM | {"PatientID": "1E+5"}, ITEM | {"PatientID": "'1.00E+05", "Text": " "}])
def test_an_export_is_read_as_it_was_stored(read, items):
    table = write_table(items)
    empty = {"PatientID": None, "Labels": [], "Text": ""}
    assert [empty | row for row in read(table)] == [item | {"Verbatim": True} for item in items]
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(table.decode(), newline=""), delimiter=delimiter)
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)


@pytest.mark.parametrize(("text", "cell"), GUARDS)
def test_the_page_and_the_commands_guard_a_formula_alike(page_cells, text, cell):
    assert guarded(text) == page_cells[text] == cell


def test_guarding_takes_no_longer_for_many_separators():
    text = "\n" * 500_000 + "; " * 500_000 + "-"
    assert unguarded(guarded(text)) == text


def test_a_guard_is_taken_off_an_edited_or_typed_row_too(read):
    item = ITEM | {"Labels": ["gout", "=1+1"], "Text": "Old\n- erosion"}
    table = write_table([item])
    assert b"gout;'=1+1" in table
    edited, typed = read(table.replace(b"Old", b"New") + b"1.2.4,,a;'-b\r\n")
    assert (edited["Labels"], edited["Text"]) == (item["Labels"], "New\n- erosion")
    assert typed["Labels"] == ["a", "-b"]


def test_an_export_that_guarded_only_the_start_of_a_cell_is_read_to_the_letter(read):
    header = "\ufeffStudyInstanceUID,PatientID,Labels,Text,Author,Time,Checksum\r\n"
    row = "1.2.3,007,gout;=1+1;'-a,\"'\n=1;'+2\",alice,2025-03-31T14:30:00Z,c8f0b0987\r\n"
    texts = {"Labels": ["gout", "=1+1", "'-a"], "Text": "\n=1;'+2"}
    assert read(header + row) == [ITEM | texts | {"Verbatim": True}]
    assert read(FIRST_RELEASE + "1.2.3,,,a;'=1\r\n")[0]["Text"] == "a;'=1"


def test_an_edited_row_of_an_export_is_checked_and_is_not_its_old_authors(read, capsys):
    items = [ITEM, ITEM | {"Text": "Old"}, ITEM | {"PatientID": "1E+5"}]
    table = write_table(items).replace(b"Old", b" New ").replace(b"1E+5", b"1.00E+05")
    kept, edited, turned, added = read(table + b'1.2.4, , gout, "a, b"\r\n')
    assert kept == ITEM | {"Verbatim": True}
    assert edited == {
        "StudyInstanceUID": "1.2.3",
        "PatientID": "007",
        "Labels": ["gout"],
        "Text": "New",
    }
    assert "2 rows have changed since the export, the first on line 3" in capsys.readouterr().err
    assert "A spreadsheet has turned PatientID" in turned
    assert added == {"StudyInstanceUID": "1.2.4", "Labels": ["gout"], "Text": "a, b"}


def test_an_export_that_is_cut_off_gives_no_half_diagnosis(read):
    table = write_table([ITEM, ITEM | {"Text": "Carcinoma is excluded"}])
    whole, cut = read(table[: table.index(b" is excluded")])
    assert whole["Text"] == "Erosion" and "ends within this row" in cut
    assert read(table.rstrip()) == read(table)


def test_an_export_of_the_first_release_is_read_to_the_letter(read):
    rows = '1.2.3,1E+5,"a;""b;c""", x \r\n1.2.4,1.00E+05,a,\r\nodd-uid,007,,"\'=1\r\n"\r\n'
    first, turned, last = read(FIRST_RELEASE + rows)
    assert (first["PatientID"], first["Labels"], first["Text"]) == ("1E+5", ["a", "b;c"], " x ")
    assert "put an apostrophe before it" in turned
    assert last == {
        "StudyInstanceUID": "odd-uid",
        "PatientID": "007",
        "Text": "=1\r\n",
        "Verbatim": True,
    }
    assert read(FIRST_RELEASE + "1.2.4,'1.00E+05,a,\r\n")[0]["PatientID"] == "1.00E+05"


@pytest.mark.parametrize("rows", ["odd,,a,\n", "odd,,a,\r\n1.2,,a,\r\n", "not a uid,,a,\r\n"])
def test_a_typed_file_with_the_same_columns_is_no_export(read, rows):
    assert {tuple(row) for row in read(FIRST_RELEASE + rows)} == {("StudyInstanceUID", "Labels")}


def test_an_empty_cell_is_not_mentioned(read):
    assert read("AccessionNumber,Labels,Text\nA,gout, \nB, ; ,Erosion\nC,,") == [
        {"AccessionNumber": "A", "Labels": ["gout"]},
        {"AccessionNumber": "B", "Text": "Erosion"},
        "It has neither labels nor text",
    ]


def test_author_and_time_as_typed(read, capsys):
    rows = "A,x,bob,2025-03-31 16:30+02:00\nB,x,,\nC,x,bob,01/02/2025\nD,x,bob,2025-03-31 16:30"
    full, empty, *unclear = read("AccessionNumber,Text,author,TIME\n" + rows)
    assert (full["Author"], full["Time"]) == ("bob", "2025-03-31T14:30:00Z")
    assert empty == {"AccessionNumber": "B", "Text": "x"}
    assert ["with its time zone" in fault for fault in unclear] == [True, True]
    assert read("AccessionNumber,Text,Time,Authors\nB,x,14:30,bob") == [empty]
    assert "not read unless both" in capsys.readouterr().err
