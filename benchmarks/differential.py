"""What the differential says of whole head CTs, each with a report written from its labels.

Each head of `bleeds` is asked by its study. "Reported normal" should lead for the normal ones.
"""

from benchmarks.common import report
from tests.pacs import Pacs
from tests.shared import DATA
from tests.whole_series import read_patients, store_patients


def tiles(answer):
    """In the page's order: the far ones last, and else by count."""
    counted = filter(None, [answer["Normal"], *answer["Differential"]])
    return sorted(counted, key=lambda each: (each["FarCases"] == each["Cases"], -each["Cases"]))


def measure(pacs, patients):
    """`patients` are by their studies."""
    pacs.post("/cbir/reports", [each.report() for each in patients.values()])
    pacs.settled(3600)
    bleeds = {study for study, each in patients.items() if each.labels}
    normals = patients.keys() - bleeds
    answers = {study: pacs.search({"Study": study}, Limit=1) for study in patients}
    report("Normal heads", f"{len(normals)} of {len(patients)}")
    for name, studies in ("normal heads", normals), ("bleeds", bleeds):
        asked = [answers[study] for study in studies]
        counts = {
            '"Reported normal" is first': sum(tiles(a)[0] == a["Normal"] for a in asked),
            '"Reported normal" is above chance': sum(
                bool(a["Normal"] and a["Normal"]["AboveChance"]) for a in asked
            ),
            "A bleed is above chance": sum(
                any(each["AboveChance"] for each in a["Differential"]) for a in asked
            ),
        }
        for what, count in counts.items():
            report(f"{what}, for {name}", f"{count} of {len(asked)}")
        mean = sum(a["NormalCases"] for a in asked) / len(asked)
        report(f"Normal cases among the nearest 20, for {name}", f"{mean:.1f}")
    found = set(pacs.found(Text="intracranial haemorrhage", Limit=100))
    figure = f"{len(found & bleeds)} of {len(bleeds)}, {len(found - bleeds)}"
    report('"intracranial haemorrhage" finds bleeds, others', figure, "all, 0")


def run(scratch):
    with Pacs(scratch / "pacs") as pacs:
        measure(pacs, store_patients(pacs, read_patients(DATA / "bleeds")))
