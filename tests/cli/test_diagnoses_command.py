"""`orthanc-cbir diagnoses import` and `export`, against a real Orthanc."""

import random
import resource
import subprocess

import pytest

from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.diagnoses.diagnosis_rows import fetch
from tests.pacs import COMMAND, Pacs
from tests.scenes import scene

FILTER = """
function IncomingHttpRequestFilter(method, uri, ip, username, headers)
  return username ~= 'guest' or not string.match(uri, '^/studies/')
end"""
LISTING = "/cbir/admin/diagnoses"


@pytest.fixture(scope="module")
def running(tmp_path_factory, weights):
    """The user `guest` may read no study."""
    (script := tmp_path_factory.mktemp("csv") / "filter.lua").write_text(FILTER)
    users = {"root": "secret", "guest": "secret", "other": "secret"}
    with Pacs(
        script.parent,
        login=("root", "secret"),
        AuthenticationEnabled=True,
        RegisteredUsers=users,
        LuaScripts=[str(script)],
        Cbir={"Administrators": list(users), "FilterIgnoresAddress": True},
    ) as pacs:
        pacs.settled()
        pacs.post("/cbir/admin/pause")
        yield pacs


@pytest.fixture
def pacs(running, monkeypatch):
    monkeypatch.setenv("ORTHANC_PASSWORD", "secret")
    erase_all(running)
    return running


def erase_all(pacs):
    pacs.empty()
    pacs.post("/cbir/admin/purge", {"AbsentDays": 0})
    assert listed(pacs) == []


def listed(pacs):
    return pacs.get(LISTING, limit=1000)["Items"]


def run(pacs, *words, user="root", **arguments):
    command = [COMMAND, "diagnoses", *words, "--url", pacs.url, "--user", user]
    return subprocess.run(command, capture_output=True, text=True, **arguments)


def route(source):
    return f"/cbir/diagnoses/{source.StudyInstanceUID}"


def write(pacs, uid, **row):
    [written] = pacs.post("/cbir/diagnoses", {"Rows": [{"StudyInstanceUID": uid, **row}]})["Rows"]
    assert written["State"] != "Refused", written


def test_csv_in_and_out(pacs, tmp_path):
    first, second = scene(AccessionNumber="007"), scene()
    pacs.store_all([first, second, scene(AccessionNumber="twice"), scene(AccessionNumber="twice")])
    table = [
        "Diagnoses of May;;;",
        "Accession Number;study_instance_uid;LABELS;Text",
        '007;;"gout; tophus";"=1+1, then\r\nmore"',
        f";{second.StudyInstanceUID};fièvre;",
        "twice;;gout;",
        "none;;gout;",
        "1,23E+11;;gout;",
        "007;;again;",
        ";not a uid;gout;",
        ";1.2.3;early;",
    ]
    (file := tmp_path / "in.csv").write_bytes("\r\n".join(table).encode("utf-8-sig"))

    done = run(pacs, "import", file)
    assert done.returncode == 1
    assert "2 shown, 1 waiting for their images, 0 withheld, 5 refused" in done.stdout
    causes = ["several", "no study", "spreadsheet", "same study", "UID"]
    for line, cause in enumerate(causes, start=6):
        said = done.stderr.splitlines()
        assert any(f"line {line}:" in each and cause in each for each in said), done.stderr
    record = pacs.get(route(first))
    assert (record["Labels"], record["Text"]) == (["gout", "tophus"], "=1+1, then\nmore")

    file.write_text(f"StudyInstanceUID,AccessionNumber,Labels\n{first.StudyInstanceUID},008,x")
    assert "another accession" in run(pacs, "import", file).stderr
    file.write_text("AccessionNumber,Labels,Report\n007,relabelled,\n007,a,b,c")
    done = run(pacs, "import", file)
    assert "not read: report" in done.stderr and "line 3: more values" in done.stderr
    assert pacs.get(route(first))["Sources"]["Given"]["Text"] == record["Text"]

    odd = {"Labels": ['odd; "label"', "-ve"], "PatientID": second.PatientID}
    assert pacs.http.put(route(second), json=odd).status_code == 200
    before = listed(pacs)
    assert run(pacs, "export", tmp_path / "out.csv").returncode == 0
    assert "'=1+1" in (tmp_path / "out.csv").read_text()
    for each in before:
        pacs.delete(f"/cbir/diagnoses/{each['StudyInstanceUID']}")
    assert run(pacs, "import", tmp_path / "out.csv").returncode == 0
    assert listed(pacs) == before


def test_an_import_keeps_what_is_left_empty_and_says_what_it_replaces(pacs, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    pacs.store(scene(StudyInstanceUID="1.1"))
    for uid in "1.1", "1.2", "1.3":
        write(pacs, uid, Labels=["old"], Text="Öld\n\x1b[2J")
    file, before = tmp_path / "in.csv", listed(pacs)
    file.write_text("StudyInstanceUID,Labels,Text\n1.1,new,\n1.2,,New\n1.3,old,\n1.4,new,\n")
    for options, verb in (["--dry-run"], "would replace"), ([], "replaced"):
        assert listed(pacs) == before
        done = run(pacs, "import", file, *options)
        assert done.returncode == 0
        assert done.stdout.splitlines() == [
            rf"{file}, line 2: {verb} labels ['old'], text '\xd6ld\n\x1b[2J'.",
            f"{file}, line 3: {verb} a diagnosis that is hidden while its study is absent.",
            "Diagnoses: 1 shown, 3 waiting for their images, 0 withheld, 0 refused.",
            "Changes: 1 added, 2 replaced, 1 unchanged.",
            *(["This was a dry run: nothing was written."] if options else []),
        ]
    assert [(item["Labels"], item["Text"]) for item in listed(pacs)] == [
        (["new"], "Öld\n\x1b[2J"),
        (["old"], "New"),
        (["old"], "Öld\n\x1b[2J"),
        (["new"], ""),
    ]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_an_export_restores_everything(pacs, tmp_path):
    chance = random.Random(1)
    pieces = [*"'\",; \t\r\n=-@\0\x1a\x85\xa0\u2028\ufeff\\0é骨", "\r\n", "1E+5", "word"]

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(6)))

    present = [scene(StudyInstanceUID=uid) for uid in ("odd-1", "1.2.x y", "1.02.3", "1.5")]
    present += [scene(StudyInstanceUID="1.5"), scene(StudyInstanceUID="1.6", PatientID="1E+5")]
    pacs.store_all(present)
    uids = ["odd-2", "=1", "1E+5", "a/b&d#e%20+", "007", "1.7", "1.8"]
    uids += [source.StudyInstanceUID for source in present]
    for uid in uids:
        for patient in chance.sample([None, "1E+5", "007", "7", "1.00E+05", "'-x"], k=3):
            row = {"Labels": [f"{text()}x{text()}" for _ in range(2)], "Text": text()}
            write(pacs, uid, PatientID=patient, Verbatim=True, **row)
    write(pacs, "1.6", PatientID="1E+5", Text="=" + '"\r' * 49_999 + " ")
    write(pacs, "1.9", Text=" ", Author="=Dr 'X'", Time="2001-02-03T04:05:06Z")
    before = listed(pacs)
    assert {item["State"] for item in before} == {"Shown", "Waiting", "Conflict"}
    assert len(before) > 2 * len(uids)
    file = tmp_path / "all.csv"
    assert run(pacs, "export", file).returncode == 0

    assert f"0 added, 0 replaced, {len(before)} unchanged" in run(pacs, "import", file).stdout
    assert sorted(listed(pacs), key=str) == sorted(before, key=str)
    erase_all(pacs)
    pacs.store_all(present)
    done = run(pacs, "import", file, user="other")
    assert f"0 refused.\nChanges: {len(before)} added" in done.stdout, done.stderr
    assert listed(pacs) == before


def test_an_export_of_the_first_release_restores(pacs, tmp_path):
    table = "StudyInstanceUID,PatientID,Labels,Text\r\n1.2,1E+5,gout,\r\nodd-uid,,, x\r\n"
    (file := tmp_path / "old.csv").write_bytes(table.encode("utf-8-sig"))
    assert run(pacs, "import", file).returncode == 0
    assert [(i["StudyInstanceUID"], i["PatientID"], i["Text"]) for i in listed(pacs)] == [
        ("1.2", "1E+5", ""),
        ("odd-uid", None, " x"),
    ]


def test_no_export_that_fails_or_lacks_diagnoses_replaces_a_backup(pacs, tmp_path):
    backup, partial = tmp_path / "backup.csv", tmp_path / "new.csv"
    for _ in "created", "replaced":
        assert run(pacs, "export", backup).returncode == 0
    pacs.store(source := scene())
    write(pacs, source.StudyInstanceUID, Text="Stored " * 100)
    write(pacs, "1.2", Text="Waiting")
    assert run(pacs, "export", backup).returncode == 0
    good = backup.read_bytes()
    assert b"Stored" in good and backup.stat().st_mode & 0o777 == 0o600
    assert run(pacs, "export", "/dev/stdout").stdout == run(pacs, "export").stdout != ""

    def refused(cause, **arguments):
        done = run(pacs, "export", backup, **arguments)
        assert done.returncode == 1 and cause in done.stderr, done.stderr
        assert backup.read_bytes() == good and list(tmp_path.iterdir()) == [backup]

    refused("too large", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    refused("may not read", user="guest")
    assert run(pacs, "export", partial, user="guest").returncode == 1
    assert "Waiting" in partial.read_text() and "Stored" not in partial.read_text()
    partial.unlink()
    write(pacs, "1.3", Text="Two\nlines")
    assert run(pacs, "export", backup).returncode == 0
    good = backup.read_bytes()
    erase_all(pacs)
    refused("has no diagnoses")
    write(pacs, "1.4", Text="The first after a loss")
    refused("the file has 3")


def test_an_export_skips_nothing_while_rows_are_erased(pacs, monkeypatch):
    uids = ["1.1", "1.2", "1.3", "1.4 &+#%", "1.4 &+#%2", "1.5"]
    for uid in uids:
        write(pacs, uid, Text="x", Verbatim=True)

    class Erasing(Client):
        def call(self, *request):
            answer = super().call(*request)
            pacs.http.delete("/cbir/diagnoses/1.1")
            return answer

    monkeypatch.setattr("orthanc_cbir.cli.rows._PAGE", 2)
    items, _ = fetch(Erasing(pacs.url, ("root", "secret")))
    assert [item["StudyInstanceUID"] for item in items] == uids
    assert len(listed(pacs)) == len(uids) - 1
