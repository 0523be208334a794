"""Tells from codes and names whether a lesion is meant, or an organ, a margin or an angle."""

import re
import unicodedata
from enum import Enum, auto

# English, and the commonest words of German, French, Spanish, Italian, Portuguese and Dutch.
_LESION = re.compile(
    r"lesion|lesao|lasion|laesi|tumou?r|tumeur|nodul[eoi]|metasta|neoplas|carcinom|karzinom|cancer"
    r"|sarcom|sarkom|lymphom|gliom|glioblast|meningi?e?om|adenom|schwannom|neurinom|melanom|angiom"
    r"|lipom|myom|fibrom|ha?ematom|ha?emorrhag|abs[cz]ess|infar[ck]t|aneurysm|polyp|o?edema|necros"
    r"|thromb|embol|calcification|opacit|consolidation|fra[ck]tur|raumforderung|rundherd|lymphadeno"
    r"|\b(i?gtv[a-z]{0,4}|mass(es|e|a)?|masa|mets?|[ckz]yst(s|e|en)?|herd|knoten|ggo|ggn|hcc|gbm)\b"
)
_OTHER_PURPOSE = re.compile(
    r"°|cardio ?thora|herz ?thorax|[ck]alibr|beinlange|(leg|limb) length|mechanical axis"
    r"|\b(tumou?r bed|midline shift|mass effect|crown rump|no (lesion|tumou?r|nodule|mass)s?)\b"
    r"|\b(cobb|lld|distance (to|from)|[pci]tv[a-z]{0,4}|prv|isodose|couch)\b"
)
# These also describe lesions, as in "cerebellopontine angle tumour".
_LIKELY_OTHER_PURPOSE = re.compile(
    r"winkel|\b(angle|angulo|angolo|deg|degrees?|ctr|ratio|scale|normal|background|blood pool"
    r"|reference (region|roi|tissue))\b"
)
_ANATOMY = re.compile(
    r"\b(body|external|skin|organ|brain|brainstem|ventricles?|atrium|heart|cardiac|thorax|thoracic"
    r"|lungs?|liver|spleen|kidneys?|pancreas|gallbladder|bladder|prostate|uterus|endometrium|ovary"
    r"|thyroid|breast|stomach|bowel|colon|rectum|o?esophagus|trachea|aorta|aortic|artery|vein|duct"
    r"|cord|canal|spine|vertebra|femur|femoral|tibia|humerus|leg|bone|muscle|fat|cbd|ivc|bpd"
    r"|leber|milz|niere|lunge|herz|foie|poumon|higado|pulmon)\b"
)
# As radiotherapy names what is left of an organ, and the shells around a target.
_DERIVED = re.compile(
    r"[a-z]\s*(-|minus|sub|excl|without)[\s_.]*i?gtv|gtv.*\+\s*\d|gtv.*(?<![a-z])(ring|shell|exp)",
    re.IGNORECASE,
)
_UNINFORMATIVE = re.compile(
    r"((new )?(segment|segmentation|seg|roi|label|region|contour|structure"
    r"|tissue|finding|target) ?)*"
)


class Meaning(Enum):
    LESION = auto()
    ANATOMY = auto()
    OTHER_PURPOSE = auto()
    UNKNOWN = auto()


def meaning_of(*names: str) -> Meaning:
    """A purpose outweighs a lesion, as in "PTV tumour", and a lesion an organ: "liver cyst"."""
    words = " | ".join(map(_words, names))
    if _OTHER_PURPOSE.search(words) or any(map(_is_derived, names)):
        return Meaning.OTHER_PURPOSE
    if _LESION.search(words):
        return Meaning.LESION
    if _LIKELY_OTHER_PURPOSE.search(words):
        return Meaning.OTHER_PURPOSE
    return Meaning.ANATOMY if _ANATOMY.search(words) else Meaning.UNKNOWN


def is_uninformative(name: str) -> bool:
    """Whether it is a name that a program gives by itself, such as "Segment 1"."""
    return bool(_UNINFORMATIVE.fullmatch(_words(name)))


def is_label(code_meaning: str) -> bool:
    """Whether it tells one lesion from another. A label outranks those of the study."""
    return not is_uninformative(code_meaning) and _words(code_meaning) != "lesion"


def _is_derived(name: str) -> bool:
    return bool(_DERIVED.search(name[:256]))


def _words(name: str) -> str:
    """In lower case, without accents or digits, and split where capitals begin a new word."""
    letters = unicodedata.normalize("NFKD", name[:2000])
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()
    return " ".join(re.findall(r"[^\W\d_]+|(?<![a-z])°", spaced))  # "n° 1" is no angle
