"""What may be handed out: text without identifiers, and scans without their banners."""

import cv2
import numpy as np
import pytest

from cbir_core.pixels.burnt_in import has_text, only_within, scan_outline
from cbir_core.pixels.framing import WHOLE
from cbir_core.text.masking.handout import hide_identifiers


@pytest.mark.parametrize(
    "secret",
    [
        "2021-03-04",
        "04.03.2021",
        "3/4/21",
        "03/2021",
        "03/21",
        "20210304",
        "04MAR2021",
        "4 March 2021",
        "March 4th, 2021",
        "4. März 2021",
        "4 de marzo de 2021",
        "Mar 2021",
        "2019",
        "2021年3月4日",
        "November",
        "A1234567",
        "555-123-4567",
        "anna@example.org",
        "1.2.840.113619.2",
    ],
)
def test_dates_and_numbers_are_hidden(secret):
    assert hide_identifiers(f"Stable, see {secret} for more.") == "Stable, see *** for more."


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Discussed with Dr. J. Okafor on 3/4.", "Discussed with Dr. *** on ***."),
        ("Signed by: Anna van Dijk", "Signed by: ***"),
        ("Seen by Prof. Dr. med. Özil today", "Seen by Prof. Dr. med. *** today"),
        ("per Tom Lee, MD", "per ***, MD"),
        ("MRN: A77, 94-year-old", "MRN: ***, ***-year-old"),
    ],
)
def test_people_are_hidden(text, shown):
    assert hide_identifiers(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "MR BRAIN: 12 x 8.5 mm, 3-4 mm, 1200 ml, L4/5, T1, grade 2/4, BI-RADS 4, C34.1",
        "It may be 3 cm. No 12 mm nodule. Crohn's disease, COVID-19, 1p/19q, pT2 N0",
    ],
)
def test_medicine_stays(text):
    assert hide_identifiers(text) == text


@pytest.mark.parametrize("ground", [0, 70])
def test_a_scan_is_cut_free_of_a_banner_that_no_region_leaves_out(ground):
    fan = cv2.ellipse(np.zeros((480, 640), np.uint8), (320, 40), (400, 400), 90, -35, 35, 1, -1)
    screen = fan * np.random.default_rng(0).integers(40, 110, fan.shape, np.uint8)
    assert not has_text(screen)
    screen[:40] = ground
    for place in (200, 28), (10, 90):
        cv2.putText(screen, "DOE JANE 4711", place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    assert has_text(screen)
    left = only_within(screen, scan_outline(screen, WHOLE))
    assert left.max() < 110 and np.count_nonzero(left) > 0.97 * fan.sum()
