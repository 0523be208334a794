"""Which images a report cites, and for what."""

import pytest

from cbir_core.text.reading import Lexicon
from cbir_core.text.reading.citations import citations


def cited(text):
    return [(each.series, each.image) for each in citations(text, Lexicon.shipped())]


@pytest.mark.parametrize(
    "form",
    [
        "series 3, image 45",
        "Series #3 Image #45",
        "se 3 im 45",
        "ser. 3, img. 45",
        "se 3 im 43-47",
        "series 3, axial image 45",
        "image 45 of series 3",
        "image 45/120, series 3",
        "S3/I45",
        "3:45",
        "Serie 3, Bild 45",
        "série 3 image 45",
    ],
)
def test_the_usual_forms(form):
    assert cited(f"FINDINGS: There is a 12 mm meningioma ({form}). No edema.") == [(3, 45)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Meningioma on image 12.", [(None, 12)]),
        ("An odd blob, series 2 image 7.", [(2, 7)]),
        ("Nodule, series 2 image 7, previously series 4 image 9.", [(2, 7)]),
        ("No nodule is seen on series 2, image 7.", []),
        ("COMPARISON: CT of 2020, series 2 image 7.\nFINDINGS: Cyst.", []),
        ("Pneumothorax, phoned to the ward (10:30).", []),
        ("Cyst of the left breast (2:30), 4 cm from the nipple.", []),
        ("Metastases in nodes (3/12), on slices 5 mm thick.", []),
    ],
)
def test_only_what_is_on_this_study_is_cited(text, expected):
    assert cited(text) == expected


def test_each_has_the_findings_of_its_own_sentence():
    text = "Glioblastoma (3:45). Sinusitis. See series 2, image 4."
    assert [each.labels[0] for each in citations(text, Lexicon.shipped())] == [
        "Glioblastoma",
        "Sinusitis",
    ]
