"""What masking hides and what it leaves. In a text, [brackets] mark what must be hidden."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_core.text.masking import Identity, Masker
from cbir_core.text.masking.handout import hide_identifiers
from orthanc_cbir.cli.images.pictures import picture_to_dataset


def masker(name="", patient_id="", born=""):
    tags = {"PatientName": name, "PatientID": patient_id, "PatientBirthDate": born}
    return Masker([Identity.of(tags)])


def check(mask, marked):
    assert mask(re.sub(r"[][]", "", marked)) == re.sub(r"\[.*?\]", "***", marked)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "Müller^Zoë^^Dr",
            "Dr [ZOE] [Mueller]; [MÜLLER]'s; [Müllers] Tumor, [müllers], [Muller]01",
        ),
        ("MUELLER^JUERGEN", "[Jürgen] [Müller], [Mu\u0308llers] Knie, Müllerian duct"),
        ("O'Brien-Smith^Ann", "[OBrienSmith], [Brien], annular, Annulus, [Ann]'s"),
        ("Kowalski^Paweł", "U [Pawła] [Kowalskiego], z [Kowalskim]. [Kowalskiemu] podano"),
        ("Kowalska^Ewa", "Badanie [Ewy] [Kowalskiej], z panią [Kowalską], dla [Ewy]"),
        ("Novák^Pavel", "u [Pavla] [Nováka], [Novákovi], s [Novákem], [Nováková]"),
        ("Иванова^Мария", "у [Марии] [Ивановой], [Иванову]"),  # noqa: RUF001
        ("DOSTOEVSKY^FEDOR", "[Фёдора] [Достоевского], [Достоевский], достаточно"),
        ("Virtanen^Mikko", "[Mikon] polvi, [Virtasen], [Virtaselle], [Virtasta], virtaus"),
        ("Kovács^Péter", "[Kovácsnak], [Kováccsal], [Péterrel], [Kovácsné]"),
        ("Yılmaz^Ayşe", "[YILMAZ]'ın, [Yılmazın], [Ayşeye]"),  # noqa: RUF001
        ("Παπαδόπουλος^Νίκος", "[ΠΑΠΑΔΟΠΟΥΛΟΣ], του [Παπαδόπουλου]"),
        ("Yamada^Tarou=山田^太郎", "患者は[山田][太郎]です、[Yamada]さん"),
        ("白^伟", "[白][伟]的脑白质, [白]先生"),
        ("van der Berg^Jan", "[Jan] [van] [der] [Berg]: fractuur van de pols"),
        ("Doe^John", "[JohnDoe], [john].[doe]@example.org, does well. Does it?"),
        ("Chang^Thea", "There is no change. Changes are mild; [Chang] and [Theas] knee"),
        ("Nowak^Jan", "[Jan] on 5 Jan 2020 and Jan 7, 2021; u [nowaka]"),
        ("Nguyễn^Thị^Hà", "This has healed: [Nguyen] [Thi] [Ha]"),
        ("Cole^Norma", "NORMAL COLON. Normal colon."),
        ("Marks^Rena", "Renal cyst, marked. Marker clip."),
    ],
)
def test_a_name_is_hidden_in_its_forms(name, text):
    check(masker(name), text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Small^Mary", "small cell carcinoma. Small cell carcinoma. SMALL CELL CARCINOMA"),
        ("Small^Mary", "Mrs [Small], [Mary] [Small], [SMALL], [Mary]; mrs [small]; M. [Small]"),
        ("Small^Mary", "[Mary] [Small]'s small cell carcinoma is smaller. Small hypodense focus."),
        ("Small^Mary", "[Small] was seen. Told [Small] today. [Small], 54. Name: [Small]"),
        ("Small^Mary", "MR SMALL BOWEL"),
        ("Small^Mary", "Rotated patient. Small hypodense focus. Pat. [Small] kommt"),
        ("Small^Mary", "CT CHEST [SMALL]"),
        ("Small^Mary", "[Mary], small cell. Seen [Mary]. Small, round nodule. [mary] [small]"),
        ("Crohn^Burrill", "Mr [Crohn] has Crohn's disease. Morbus Crohn, maladie de Crohn"),
        ("Crohn^Burrill", "[Crohn]'s scan. [Crohn] was admitted with a history of Crohn's."),
        ("Baker^Tom", "[Baker]'s knee has a Baker's cyst. [Baker]'s fracture. Mr [Baker]'s cyst"),
        ("Klein^Eva", "Frau [Klein]: kleine Zyste. Kleiner Erguss bei [Klein]."),
        ("Hand^May", "XR HAND on 5 May 2020 may show. [May] [Hand]. Left hand. Seen with [May]."),
        ("Wrist^Fracture", "Wrist fracture"),
    ],
)
def test_a_word_that_is_also_the_name_stays_where_it_is_a_word(name, text):
    check(masker(name), text)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("Small^Mary", "Small"),
        ("Small^Mary", "[Mary] [Small]"),
        ("Small^Mary", "ask Mrs [Small]"),
        ("Crohn^B", "Crohn"),
        ("Baker^Tom", "Baker cyst"),
        ("Baker^Tom", "[Baker]"),
        ("Meningioma^Case 2", "Meningioma grade 2"),
        ("Müller^Zoë", "[müller] follow-up [4711234]"),
    ],
)
def test_a_label_is_masked_only_where_it_holds_the_patient(name, label):
    check(masker(name, "4711234").label, label)


@pytest.mark.parametrize(
    ("patient_id", "text"),
    [
        ("0004711234", "[4711234], [471 1234]"),
        ("AB-1234", "[ab 1234], ID:[AB1234], 1234 mm"),
        ("107", "a [107], T107, 1107, 10.7 mm"),
        ("00123456", "MRN[00123456]"),
        ("MRN765432", "no. [765432]"),
    ],
)
def test_an_id_is_hidden_however_it_is_grouped(patient_id, text):
    check(masker("A^B", patient_id), text)


@pytest.mark.parametrize(
    "text",
    [
        "[04.03.1954] [4.3.54], [3/4/1954], [03/04/54]; [1954-03-04]T10:00, *[4. 3. 1954]",
        "[19540304], [04031954], [540304]-1234, [04MAR1954], [04-Mar-54], [4.III.1954]",
        "[4th of March, 1954]; [March 4th, 1954]; [4 March '54]; [4. März 1954]; [4 mars 1954]",
        "[4 de marzo de 1954], [4 marca 1954], [4 марта 1954], [4. maaliskuuta 1954]",
        "[1954. március 4]., [4 Mart 1954], [1954年3月4]日",
        "05.03.1954, 04.03.2021, 14.03.1954, 4 April 1954, 1954-04-03, in 1954, 54 years",
        "4 x 3 x 54 mm, slices 4, 3, 54",
    ],
)
def test_the_birth_date_is_hidden_and_other_dates_stay(text):
    check(masker(born="19540304"), text)


@pytest.mark.parametrize(
    ("patient_id", "number", "is_kept"),
    [
        ("12345", "A12345001", False),
        ("AB-1234", "ab1234-2", False),
        ("0004711234", "4711234001", False),
        ("107", "CT107-2", False),
        ("107", "MUELLER01", False),
        ("107", "A20210704", True),
        ("1", "1", True),
        ("12345", "A*1 2346", True),
    ],
)
def test_an_accession_number_is_whole_or_absent(patient_id, number, is_kept):
    assert masker("Müller", patient_id).accession_number(number) == (number if is_kept else "")


@pytest.mark.parametrize("folder", ["wrist-fracture", "Wrist fracture", "gallstones", "a=b^c" * 20])
@pytest.mark.parametrize("patient", ["", "12", "fracture_7", "Müller"])
def test_an_imported_folder_is_no_name(folder, patient):
    pixels = np.zeros((2, 2), np.uint8)
    picture = picture_to_dataset(pixels, collection=folder, name="n", patient=patient)
    mask = masker(str(picture.PatientName), picture.PatientID)
    for text in "fracture", "Wrist Fracture", "Gallstones of 12 mm", "gallstones":
        assert mask(text) == mask.label(text) == text
    assert mask(f"see {picture.PatientID}") == "see ***"


def test_a_person_in_an_imported_name_is_hidden():
    check(masker("atlas-Jo Müller", "atlas-Jo Müller"), "Atlas fracture of [Jo] [Müller]")
    check(masker(*["john-doe-3fa9b2c1d4e5"] * 2), "[John] [Doe], Mr [Doe]")


def test_every_former_identity_is_hidden():
    mask = Masker(
        [Identity("Anonymized1", ("x-9981",), ""), Identity("Roe", ("4711",), "19540304")]
    )
    check(mask, "[Roe] ([4711], [4.3.1954]) is now [Anonymized1], [x-9981]")


WORDS = st.lists(st.sampled_from([*" .,'-^\n1sM白", "Small", "Mr", "54", "de"])).map("".join)


@given(*[st.text() | WORDS] * 3, st.text() | st.just("19540304"))
def test_whatever_the_tags_hold_masking_only_takes_away(text, name, patient_id, born):
    rest = iter(text)
    assert all(char in rest for char in masker(name, patient_id, born)(text).replace("*", ""))


def test_the_sheet_keeps_what_a_patient_could_not_do():
    text = "Patient: Unable to hold breath."
    assert hide_identifiers(text) == text
