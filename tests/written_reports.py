"""Model-written MR reports of brain tumours, put together at random from a seed.

Each names its tumour in one of several ways, some only with doubt. Other tumours appear in denials,
in the history and as unlikely alternatives. Incidental findings are drawn by chance.
"""

import random

NAMES = {
    "glioma": ["glioma", "high-grade glioma", "low grade glioma", "diffuse glioma", "glial tumour"],
    "meningioma": [
        "meningioma",
        "convexity meningioma",
        "typical meningioma",
        "meningioma (WHO 1)",
    ],
    "pituitary": [
        "pituitary adenoma",
        "pituitary macroadenoma",
        "pituitary tumor",
        "pituitary tumour",
        "adenoma of the pituitary gland",
    ],
}
LOOKS = {
    "glioma": ["An infiltrating intra-axial mass of {} mm.", "Ring-enhancing lesion, {} mm."],
    "meningioma": ["A {} mm extra-axial mass with a dural tail.", "Dural-based lesion of {} mm."],
    "pituitary": ["The sella is widened by a {} mm mass.", "{} mm sellar and suprasellar lesion."],
}
HISTORIES = [
    "Headache.",
    "First seizure. Rule out {other}.",
    "Visual loss, ?{other}.",
    "Mother had a {other}.",
    "Dizziness. Evaluate for {other} or stroke.",
    "History of breast cancer. Metastases?",
    "Follow-up.",
]
AFFIRMED = [
    "{own}.",
    "Findings are consistent with {own}.",
    "Appearances are those of a {own}.",
    "No change in the known {own}.",
    "The {own} has grown since the last study.",
    "Biopsy-proven {own}, without haemorrhage.",
    "No hydrocephalus, but there is a {own}.",
    "Stable {own}; no new lesion.",
    "Large {own}. A {other} is unlikely.",
]
HEDGED = ["Possible {own}.", "Probably a {own}.", "{own} versus {other}.", "Suspicious for {own}."]
DENIED = [
    "No {other}.",
    "There is no evidence of {other}.",
    "{other} is not seen.",
    "No infarct, haemorrhage or {other}.",
    "Nothing to suggest a {other}.",
    "Negative for {other}.",
    "{other} has been ruled out.",
]
INCIDENTAL = {
    "Mild chronic small vessel disease.": 0.35,
    "Generalised cerebral atrophy.": 0.25,
    "Maxillary sinusitis.": 0.2,
    "There is an old lacunar infarct.": 0.12,
    "Small arachnoid cyst.": 0.1,
    "Degenerative changes in the upper cervical spine.": 0.15,
    "Left mastoid effusion.": 0.08,
    "A 3 mm aneurysm of the middle cerebral artery.": 0.05,
    "Calcification of the falx.": 0.15,
}
HEDGED_SHARE = 0.15


def written_report(tumour, patient, seed):
    """A report of a `tumour` of `NAMES`. All of a patient's have the same incidental findings."""
    dice, of_patient = random.Random(f"report {seed}"), random.Random(f"patient {patient}")
    others = [name for name in NAMES if name != tumour]

    def sentence(forms, other):
        names = {"own": dice.choice(NAMES[tumour]), "other": dice.choice(NAMES[other])}
        text = dice.choice(forms).format(**names)
        return text[0].upper() + text[1:]

    findings = [text for text, share in INCIDENTAL.items() if of_patient.random() < share]
    findings += [sentence(DENIED, other) for other in others if dice.random() < 0.75]
    findings += [dice.choice(LOOKS[tumour]).format(dice.randint(11, 60))]
    dice.shuffle(findings)
    history = sentence(HISTORIES, dice.choice(others))
    impression = sentence(HEDGED if dice.random() < HEDGED_SHARE else AFFIRMED, dice.choice(others))
    layout = dice.choice(
        [
            "INDICATION: {}\nFINDINGS: {}\nIMPRESSION: {}",
            "Clinical history:\n{}\n\nReport:\n{}\n\nConclusion:\n{}",
            "History: {} Findings: {} Opinion: {}",
        ]
    )
    return layout.format(history, " ".join(findings), impression)
