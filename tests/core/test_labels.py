"""Which labels a report gives, what it concludes and when it is normal. All is model-written."""

import itertools

import pytest

from cbir_core.text.reading import Lexicon, parse_query, read

LEXICON = Lexicon.shipped()

# A report, a label that it gives (if any), and a part of one that it must not give.
TRAPS = """
Left hydronephrosis secondary to a 6 mm ureteric stone. | Ureteral stone | metasta
Meningioma of the falx. The brain stem is normal. | Meningioma | myocard
The femoral stem is well seated. | | myocard
The criteria for appendicitis are met. | Appendicitis | metasta
A lipoma, just under the splenium. | Lipoma | splen
Cystic mass of the left kidney. | Renal mass | cyst
Haemorrhagic brain metastases. | Brain metastasis | intracerebral
Normal thoracic kyphosis. | | kyphosis
Elevated fat PAD. Bull's eye lesion. The gist is a dish shape. | | a
Mammogram: a mass on the RCC view. | Breast mass | renal
Mild LAE. | | embolism
Mother with breast cancer. Simple cyst in the left breast. | Breast cyst | cancer
Ovarian cancer in a maternal aunt; a fibroid is seen. | Fibroid | cancer
Her son has Marfan syndrome. | | marfan
Hydatid cyst with daughter cysts. | Hydatid disease | tumor
FHx: colon cancer.\\n\\nSigmoid diverticulosis. | Diverticulosis | cancer
Mutter mit Mammakarzinom. Fibroadenom links. | Fibroadenoma | cancer
Cancer du sein chez la mère. | | cancer
Madre con cáncer de mama. | | cancer
REASON FOR MRI: Multiple sclerosis.\\nFINDINGS: Pineal cyst. | Pineal cyst | sclerosis
CHIEF COMPLAINT: Stroke.\\nFINDINGS: Meningioma. | Meningioma | stroke
WORKING DIAGNOSIS: Appendicitis\\nFINDINGS: Colitis. | Colitis | appendicitis
CT HEAD, STROKE PROTOCOL\\nFINDINGS: Small arachnoid cyst. | Arachnoid cyst | stroke
The chest was scanned with the PE protocol. Hiatal hernia. | Hiatal hernia | embolism
The stroke team was told of the subdural haematoma. | Subdural hematoma | stroke
Code stroke CT shows a glioma. | Glioma | stroke
CT renal stone\\nGallstones. | Cholelithiasis | kidney
Lung cancer screening CT. Emphysema. | Emphysema | cancer
Cirrhosis. Recommend ultrasound with Doppler for portal vein thrombosis. | Cirrhosis | thromb
DVT prophylaxis is advised. | | thromb
A meningioma or a schwannoma. | | oma
Renal mass abutting the liver. | Renal mass | liver
Mass at the hepatic flexure. | Mass | liver
Epidural haematoma from T5 to T8, compressing the cord. | Cord compression | intracranial
Scalp haemorrhage over the parietal skull. | Hemorrhage | intracranial
Liver laceration with an intraparenchymal haematoma. | Liver laceration | intracranial
False aneurysm of the femoral artery. | Pseudoaneurysm | Aneurysm
Mass effect on the left kidney. | Mass effect | renal
The left L4 screw is fractured. | | fracture
Craniotomy for meningioma. Gliosis. | Gliosis | meningioma
The risks of bleeding, infection and pneumothorax were explained. | | pneumothorax
If pain persists, repeat, as scaphoid fractures can be occult. | | fracture
Healing tibial fracture with progressive consolidation. | Tibial fracture | consolidation
Lung cancer metastases. | Metastasis | lung meta
Filling defect in the left renal pelvis. | | kidney
C6-7 disc protrusion. | Disc herniation | Hernia
Ultrasound cannot distinguish septic arthritis from synovitis. | | itis
Myelitis. Causes include sarcoidosis and lupus. | Myelitis | sarcoid
Angiomyolipoma. Oncocytoma is a less likely possibility. | Angiomyolipoma | oncocytoma
These features favor a meningioma over a schwannoma. | Meningioma | schwannoma
Likely meningioma. Over the convexity, a subdural hematoma. | Subdural hematoma | epidural
Impression: PI-RADS 3. Key: PI-RADS 1, very low; PI-RADS 5, very high. | PI-RADS 3 | 5
Osteopenia. 10 year probability of fracture 9% and of hip fracture 1%. | Osteopenia | fracture
Ultrasound cannot detect all anomalies, including cleft lip. | | cleft
Scar at the site of the previous breast cancer. | | cancer
The shoulder dislocation has been reduced. | | dislocation
No&nbsp;pneumothorax. | | pneumothorax
"""


@pytest.mark.parametrize("line", TRAPS.strip().splitlines())
def test_no_false_label(line):
    text, true, false = (part.strip() for part in line.replace("\\n", "\n").split("|"))
    findings = read(text, LEXICON).findings
    assert true in findings if true else not findings
    assert not [name for name in findings if false in name or false in name.lower()]


def test_every_intracranial_hemorrhage_is_one():
    places = "Epidural", "Extra-dural", "Sub-dural", "Subarachnoid", "Intraparenchymal"
    places += "Intraventricular", "Intracerebral", "Thalamic"
    names = itertools.product(places, ["haemorrhage", "hematoma", "bleed"])
    texts = [f"{place} {blood}." for place, blood in names]
    texts += ["Haemorrhage, epidural.", "Epiduralhämatom links.", "Hématome extra-dural."]
    texts += ["Subdurale Blutung.", "Hemorragia intraventricular.", "Hematoma epidural."]
    assert not [t for t in texts if "Intracranial hemorrhage" not in read(t, LEXICON).findings]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("liver metastases", "Hepatic metastases."),
        ("liver metastases", "Metastases in the lungs and liver."),
        ("liver metastases", "Liver, lung and bone mets."),
        ("liver metastases", "Metastasen in der Leber."),
        ("fracture", "Schenkelhalsfraktur."),
        ("aneurysm", "AAA."),
        ("metastasis", "Peritoneal carcinomatosis."),
        ("breast cancer", "DCIS."),
        ("tumour", "Glioblastoma."),
    ],
)
def test_a_family_finds_its_members(query, text):
    [clause] = parse_query(query, LEXICON)
    assert set(clause.terms) <= set(read(text, LEXICON).affirmed.split())


@pytest.mark.parametrize(
    ("text", "conclusions"),
    [
        ("Impression: Glioblastoma.", ["Glioblastoma"]),
        ("Findings: Sinusitis. Meningioma.\nImpression: Meningioma.", ["Meningioma"]),
        ("Liver mass, consistent with HCC. Cirrhosis.", ["Hepatocellular carcinoma", "Cirrhosis"]),
        ("Appendicitis. Incidental gallstones. Atherosclerosis.", ["Appendicitis"]),
        ("Extradural haemorrhage with midline shift.", ["Epidural hematoma"]),
        (
            "Subdural and subarachnoid haemorrhage.",
            ["Subdural hematoma", "Subarachnoid hemorrhage"],
        ),
        ("Renal mass.", ["Renal mass"]),
        ("Tumour of the chest wall.", ["Tumor"]),
        ("Tumour in the liver.", ["Liver tumor"]),
        ("Tumour abutting the liver.", ["Tumor"]),
        ("The liver tumour bed is clear.", []),
        ("Impression: Possible glioma.", []),
    ],
)
def test_conclusions_come_first(text, conclusions):
    reading = read(text, LEXICON)
    assert reading.conclusions == reading.findings[: len(conclusions)] == conclusions


NORMAL = """
No intracranial haemorrhage. | Normal CT of the head. | Unremarkable MRI of the left knee.
No acute intracranial abnormality. Mild small vessel disease. | No fracture or dislocation.
No acute findings in the abdomen or pelvis. | The lungs are clear. No acute disease. | BI-RADS 1.
Findings: Liver of usual shape.\\nImpression: Within normal limits. Signed by Dr Smith.
Normal study. Incidental pineal cyst. | Negative for DVT. | No significant abnormality is seen.
Unauffälliges CCT. | Kein Nachweis einer intrakraniellen Blutung. | Normalbefund.
Examen normal. | Pas d'anomalie décelable. | Estudio sin alteraciones significativas.
Sin hallazgos patológicos. | No acute changes. | Impression: No haemorrhage, mass or infarct.
CT head: no acute intracranial haemorrhage, mass effect or midline shift. | Normal appendix.
Findings: Renal cyst. Calcified granuloma.\\nImpression: No acute abnormality.
Scattered fibroglandular densities, which may obscure small masses.\\nImpression: BI-RADS 1.
"""
NOT_NORMAL = """
Rosai-Dorfman disease. Otherwise normal. | Whipple triad, otherwise normal. | See the images.
No change. | No recurrence. | No new lesion. | No haemorrhage. Possible infarct. | Not normal.
Normal heart. Pneumonia cannot be excluded. | Xanthogranuloma with normal bones.
Findings: Stable meningioma.\\nImpression: No acute abnormality. | History: normal birth.
No fracture. Joint effusion. | Non-diagnostic study. | Skull fracture. No intracranial haemorrhage.
Postoperative changes. No haemorrhage. | The pneumothorax has resolved. | Abnormal study.
No acute abnormality. Incidental meningioma. | Findings: Lung nodule.\\nImpression: Normal.
Findings: Ascites.\\nImpression: No acute disease. | Possible fracture.\\nImpression: Negative.
Findings: A 2 cm lesion in the liver.\\nImpression: No acute abnormality.
"""


@pytest.mark.parametrize(("texts", "is_normal"), [(NORMAL, True), (NOT_NORMAL, False)])
def test_normal(texts, is_normal):
    each = texts.strip().replace("\n", " | ").replace("\\n", "\n").split(" | ")
    assert not [text for text in each if read(text, LEXICON).is_normal != is_normal]


def test_narrowest():
    names = [
        "Glioma",
        "Mine",
        "glioblastoma",
        "Fracture",
        "Rib fracture",
        "BI-RADS 4",
        "BI-RADS 4B",
    ]
    assert LEXICON.narrowest(names) == ["Mine", "glioblastoma", "Rib fracture", "BI-RADS 4B"]
