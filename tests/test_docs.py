"""The manual's commands run, its examples are valid, and it leaves out no setting or route."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from orthanc_cbir.cli.diagnoses.diagnosis_table import read_table
from orthanc_cbir.engine.settings import Settings, read_settings
from tests.pacs import COMMAND
from tests.scenes import MOTIFS, scene

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
CHANGELOG = ROOT / "CHANGELOG.md"


def blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_commands_against_a_running_orthanc(launch, tmp_path):
    pacs = launch()
    pacs.store_all([scene(motif, Modality="CT", StudyDate="20200101") for motif in MOTIFS])
    pacs.settled()
    scripts = ["".join(b for b in blocks("sh", text) if "$ORTHANC" in b) for text in PAGES.values()]
    assert sum(map(bool, scripts)) >= 3
    environment = {"ORTHANC": pacs.url, "PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    for script in filter(None, scripts):
        command = ["bash", "-eu", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stdout, script + done.stderr

    manual = "".join(PAGES.values())
    for route in pacs.get("/cbir/openapi.json")["paths"]:
        assert re.search(
            re.sub(r"\\{\w+\\}", r"\\{[^}]+\\}", re.escape(route)) + r"(?![/\w])", manual
        ), route


def test_every_other_command_has_the_options_shown():
    shown = {}
    for block in (b for text in PAGES.values() for b in blocks("sh", text)):
        pattern = r"orthanc-cbir ((?:diagnoses |reports )?[a-z]+)\b([^|\n]*)"
        for command, rest in re.findall(pattern, block.replace("\\\n", " ")):
            shown.setdefault(command, set()).update(re.findall(r"--[a-z-]+", rest))
    assert len(shown) >= 6
    for command, options in shown.items():
        usage = subprocess.check_output([COMMAND, *command.split(), "--help"], text=True)
        assert options <= set(re.findall(r"--[a-z-]+", usage)), command


def test_the_examples_are_valid_and_every_setting_is_described(tmp_path):
    examples = [json.loads(block) for text in PAGES.values() for block in blocks("json", text)]
    sections = [example["Cbir"] for example in examples if "Cbir" in example]
    assert all(read_settings(section, tmp_path) for section in sections) and sections
    for name in Settings.model_fields:
        assert f"`{name}`" in PAGES[ROOT / "docs/reference/settings.md"]
    _, section = PAGES[ROOT / "docs/reference/commands.md"].split("## diagnoses import and export")
    section, _ = section.split("\n## ", 1)
    (table := tmp_path / "table.csv").write_text(*blocks("csv", section))
    assert [entry.row["Labels"] for entry in read_table(table)] == [["meningioma", "calcified"]]


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = (page.parent / target).resolve() if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
