"""What may be handed out: text without identifiers, and scans without their banners."""

import re

import cv2
import numpy as np
import pytest

from cbir_core.pixels.burnt_in import has_text, only_within, scan_outline
from cbir_core.pixels.framing import WHOLE
from cbir_core.text.masking import Identity, Masker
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


@pytest.mark.parametrize(
    "marked",
    [
        "Discussed with Dr [Okafor], No pneumothorax. Patient: No fever. Patient: Afebrile.",
        "Called to Dr [Okafor] Left effusion. Dr [Okafor], Right-sided. Dr [Lee] R kidney absent.",
        "DISCUSSED WITH DR [OKAFOR] NO PNEUMOTHORAX. DR CHEST: CLEAR. Frau [Özil], Kein Erguss.",
        "Dr [Okafor], Large effusion. Dr [Okafor] Small nodule. Dr [Okafor], PE excluded.",
        "Dr [Okafor], Intubated. Dr [Okafor] Glioblastoma. Dr [Okafor], T2 N0. Dr [Lee], BI-RADS 4",
        "Told the doctor. Possible bleed. Easy to miss Small nodules. No Effusion [Tom Lee], MD",
        "Dr [Anna White] reviewed it with Dr [Head], Mrs [Small] and Dr [Tom Smith] at noon.",
        "Signed by: [Okafor, Ngozi]. Patient: [DOE, JANE]. Read by [J.R. Smith-Jones]. Dr [Ben Li]",
        "Tumour in 3/12 nodes, 3 out of 12 cores, on 2/3 views. GCS 14/15, from 3/5 to 4/5.",
        "PSA 1250, AFP 12500, PSA rose from 1950 to 2010, CA-125: 2000 in [2019], hCG of 150000.",
        "1950 g, 1200-1500 ml, 12000 IU/l, 2000ml, 0.0012, b1000, 1:2000, 1024 x 2048 mm, -1000 HU",
        "Rib 6 may be broken. RIB 6 MAY BE BROKEN. Ribs 9/10/11. Segment VIII 2 lesions.",
        "SUV 4.3. 12 nodes. March fracture. Mass@2 o'clock. Levels 2/3/4. ID 12 mm.",
        "In [March] 3 nodes, on [4 March] 12 nodes, on [6 May], since [May].",
        "[04-Mar-21], [4 ago 2021]. In [March], 12 enlarged. In [April] 12 new lesions.",
        "CT [11/21], seit [4.3.] stabil, [2019-2020], MRN [4711], ext. [4711], [123456].",
        "Call [555-1234].",
    ],
)
def test_masking_never_changes_what_a_report_says(marked):
    assert hide_identifiers(re.sub(r"[][]", "", marked)) == re.sub(r"\[.*?\]", "***", marked)


def test_a_patients_name_or_id_takes_no_negation_or_value_with_it():
    mask = Masker([Identity("No^Min", ("1250",), "")])
    assert mask("Patient: No fever. Min, No rash.") == "Patient: No fever. ***, No rash."
    assert mask("Mr No has gout. Min No was seen.") == "Mr *** has gout. *** *** was seen."
    assert mask("ID 1250: PSA 1250, 1250 ml") == "ID ***: PSA 1250, 1250 ml"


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
