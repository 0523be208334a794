"""Tells from codes and names whether a lesion is meant, or an organ, a margin or an angle."""

import re
import unicodedata
from enum import Enum, auto

# English, and the commonest words of German, French, Spanish, Italian, Portuguese and Dutch.
_LESION = re.compile(
    r"lesion|lesao|lasion|laesi|tumou?r|tumeur|nodul[eoi]|metasta|neoplas|carcinom|karzinom|cancer"
    r"|sarcom|sarkom|lymphom|gliom|glioblast|meningi?e?om|adenom|schwannom|neurinom|melanom|angiom"
    r"|lipom|myom(?!etr)|fibrom(?!usc)|ha?ematom|ha?emorrhag|abs[cz]ess|infar[ck]t|aneurysm|polyp"
    r"|thromb|embol|calcification|opacit|consolidation|fra[ck]tur|raumforderung|rundherd|lymphadeno"
    r"|o?edema|necros|suspicious|suspe[ck]t|malignan|\w{3}(?<!str|zyg|ost)omas?\b|\bi?gtv"
    r"|\b(mass(es|e|a)?|masa|mets?|[ckz]yst(s|e|en)?|herd|knoten|focus|foci|(pi|bi|li|ti) ?rads"
    r"|gg[on]|[hrs]cc|gbm|[dl]cis|i[dl]c|n?sclc|gist|fnh|ipmn|avm)\b"
)
_OTHER_PURPOSE = re.compile(
    r"°|cardio ?thora|herz ?thorax|[ck]alibr|beinlange|(leg|limb) length|mechanical axis"
    r"|\b(tumou?r bed|midline shift|mass effect|crown rump|tumorbett|resection cavity)\b"
    r"|\b(no[nt]?|without|keine?) ?(suspicious|malignan|lesion|tumou?r|nodule|i?gtv)"
    r"|\b(tumou?r|lesion) free|\b(no|[lr]v|myocardial|muscle|fat|lean) mass(es)?\b"
    r"|\b(cobb|lld|distance (to|from)|[pci]tv\w*|prv|isodose|couch)\b"
    r"|\b(planning|clinical|internal) (target|tumou?r)|\bperi ?tumou?ral (ring|margin)"
)
# These also describe lesions, as in "cerebellopontine angle tumour".
_LIKELY_OTHER_PURPOSE = re.compile(
    r"winkel|\b(angle|angulo|angolo|deg|degrees?|ctr|ratio|scale|normal|background|blood pool"
    r"|reference (region|roi|tissue)|perpendicular|clips?|fiducials?)\b"
)
_ANATOMY = re.compile(
    r"\b(body|external|skin|organ|brain|brainstem|ventricles?|atrium|heart|cardiac|thorax|thoracic"
    r"|lungs?|liver|spleen|kidneys?|pancreas|gallbladder|bladder|prostate|uterus|endometrium|ovary"
    r"|thyroid|breast|stomach|bowel|colon|rectum|o?esophagus|trachea|aorta|aortic|artery|vein|duct"
    r"|cord|canal|spine|vertebra|femur|femoral|tibia|humerus|leg|bone|muscle|fat|cbd|ivc|bpd"
    r"|muscles|psoas|iliopsoas|gluteus|paraspinal|erector|diaphragm|adrenals?|glands?|parotids?"
    r"|submandibular|larynx|pharynx|mandible|oral cavity|tongue|eyes?|lens|orbit|optic|nerve|chiasm"
    r"|cochlea|pituitary|hippocampus|thalamus|putamen|caudate|cerebellum|callosum"
    r"|(white|gr[ae]y) matter"
    r"|duodenum|jejunum|ileum|sigmoid|appendix|ureter|urethra|cervix|testis|ovaries|vesicles?|renal"
    r"|portal|cava|carotid|bronchus|airways?|ribs?|skull|pelvis|sacrum|sternum|disc|tendon|cartilage"
    r"|chest ?wall|myocardium|septum|septal|\w*ventricular|atrial|valve|annulus|lv|rv|lvot|ivs"
    r"|\w*diastolic|\w*systolic|fo?etal|fo?etus|biparietal|(head|abdominal) circumference|nuchal"
    r"|gestational|yolk sac|amniotic|placenta|follicle|crl|hc|ac|fl|nt|ofd|afi|myometrium"
    r"|(lvid|ivs|lvpw|rvid)[ds]?|e[ds]v|tapse|ao|zygoma|stroma"
    r"|leber|milz|niere|lunge|herz|foie|poumon|higado|pulmon)\b"
)
_TARGET = re.compile(r"\btarget\b(?! (vol|dose|vessel))")
# As radiotherapy names what is left of an organ, and the shells around a target.
_DERIVED = re.compile(
    r"\w( ?minus| sub| excl\w*| without| wo| ohne) (i?gtv|tumo|les|met)"
    r"|gtv(.* )?(ring|shell|exp|(?<!no )margin|plus (mm|cm))"
)
_WITH_MARGIN = re.compile(r"gtv.*\+\s*\d", re.IGNORECASE)
_LESS_TUMOUR = re.compile(r"(.*)-[\s_.]*i?gtv", re.IGNORECASE)
_LENGTH = re.compile(r"\d ?(mm|cm|px|pix)", re.IGNORECASE)
_DEGREES = re.compile(r"(angle\W{0,4})?\d[\d.,]{0,12} ?(°|deg\w*)", re.IGNORECASE)
# What programs call a mark until someone names it: its kind, its tool or its colour.
_DEFAULT_WORD = re.compile(
    r"new|my|default|unnamed|untitled|unknown|none|copy|of|segment(ation)?|seg|[rv]oi|label|region"
    r"|contour|structure|tissue|finding|target|mask|object|annotation|measurement|group|text|tool"
    r"|length|line|ruler|bidirectional|ellip(se|tical)|oval|circle|rectangle|polygon|polyline"
    r"|planar|freehand|spline|livewire|brush|threshold|scissors|sphere|pen(cil)?|paint|closed"
    r"|layer|class|item|labelmap|foreground|measure|distance|gr[ae]y|lime|teal"
    r"|light|dark|red|green|blue|yellow|cyan|magenta|orange|purple|violet|pink|brown|white|black"
)


class Meaning(Enum):
    LESION = auto()
    ANATOMY = auto()
    OTHER_PURPOSE = auto()
    UNKNOWN = auto()


def meaning_of(*names: str) -> Meaning:
    """A purpose outweighs a lesion, as in "PTV tumour", and a lesion an organ: "liver cyst"."""
    words = " | ".join(_words(_without_direction(name[:2000])) for name in names)
    if _OTHER_PURPOSE.search(words) or any(map(_is_derived, names)):
        return Meaning.OTHER_PURPOSE
    if _LESION.search(words):
        return Meaning.LESION
    if _LIKELY_OTHER_PURPOSE.search(words):
        return Meaning.OTHER_PURPOSE
    if not _ANATOMY.search(words):
        return Meaning.UNKNOWN
    return Meaning.LESION if _TARGET.search(words) else Meaning.ANATOMY


def is_uninformative(name: str) -> bool:
    """Whether it is a name that a program gives by itself, such as "Segment 1"."""
    return all(map(_DEFAULT_WORD.fullmatch, _words(name).split()))


def is_label(code_meaning: str) -> bool:
    """Whether it tells one lesion from another. A label outranks those of the study."""
    return not is_uninformative(code_meaning) and _words(code_meaning) != "lesion"


def _is_derived(name: str) -> bool:
    """A hyphen subtracts from an organ, as in "Lungs-GTV", and otherwise joins: "PET-GTV"."""
    name = name[:256]
    less = _LESS_TUMOUR.match(name)
    is_remainder = less and _ANATOMY.search(_words(less[1]))
    return bool(is_remainder or _WITH_MARGIN.search(name) or _DERIVED.search(_words(name)))


def _without_direction(text: str) -> str:
    """Degrees that stand with a length tell which way a ruler points."""
    return _DEGREES.sub("", text) if _LENGTH.search(text) else text


def _words(name: str) -> str:
    """In lower case, without accents or digits, and split where capitals begin a new word."""
    letters = unicodedata.normalize("NFKD", name[:2000])
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()
    return " ".join(re.findall(r"[^\W\d_]+|(?<![a-z])°", spaced))  # "n° 1" is no angle
