"""The contrast of an MR frame, as far as its tags tell."""

import enum
import re

from pydicom import Dataset

from . import tags


class Weighting(enum.Enum):
    """The index stores each by its place here, so new ones go last."""

    T1 = "T1"
    T2 = "T2"
    FLAIR = "FLAIR"
    DWI = "DWI"
    ADC = "ADC"
    PD = "PD"
    STIR = "STIR"
    SWI = "SWI"
    T2_STAR = "T2Star"
    TOF = "TOF"


_STATED = {  # Acquisition Contrast, PS3.3 C.8.13.3
    "T1": Weighting.T1,
    "T2": Weighting.T2,
    "T2_STAR": Weighting.T2_STAR,
    "PROTON_DENSITY": Weighting.PD,
    "DIFFUSION": Weighting.DWI,
    "FLUID_ATTENUATED": Weighting.FLAIR,
    "STIR": Weighting.STIR,
    "TOF": Weighting.TOF,
}
_NAMES = {  # The first that fits counts: "T2 FLAIR" is FLAIR, and "T1 FLAIR" is T1.
    Weighting.ADC: r"d?adc(map)?|apparent diffusion",
    Weighting.DWI: r"[a-z]?dwi|[des]?dw|dti|diff(usion|usie)?|difusi[oó]n|tracew|dwibs",
    Weighting.SWI: r"swip?|e?swan|venobold",
    Weighting.TOF: r"tof",
    Weighting.T1: r"[es]?t1([a-z]* (\w+ ){0,3})?(flair|da(rk)? ?fl(uid)?)|flair t1",
    Weighting.FLAIR: r"(t2|3d)?flair|da(rk)? ?fl(uid)?",
    Weighting.STIR: r"stir",
    Weighting.T2_STAR: r"t2w? ?(\*|star|ffe|gre|fl2d)|medic|merge|me[23]d|mffe|mpgr",
}
_PLAIN_NAMES = {
    Weighting.T1: r"[esc]?t1(?!\d|rho)[a-z]*|mp[ 2]?rage|f?spgr|bravo|vibe|lava|thrive",
    Weighting.T2: r"[esc]?t2(?!\d)[a-z]*|haste|ssfse",
    Weighting.PD: r"[es]?pdw?(fs|tse|fse)?|dp|proton",
}
_VERTEBRAE = re.compile(r"\b[ctl]\d+ ?(-|to) ?[ctls]?\d+\b")
_JOINED_PLANE = re.compile(r"\b(ax|tra|sag|cor)(?=t[12]|pd|flair|stir|dwi)")
_FAT_INVERSION = re.compile(r"\b(a?spa?ir|special)\b")
"""Fat suppression whose inversion time looks like that of STIR."""
_EXPONENTIAL = re.compile(r"\b(e|exp ?)adc\b|\bexponential\b")
"""An exponential ADC map is bright where an ADC map is dark."""
_MAPS = re.compile(r"(?<![a-z])(map(ping|s)?|molli|fa(?! ?\d)|colfa|pha|cb[fv]|mtt|ttp)(?![a-z])")
"""Pictures of a measured quantity, which carry the name of the sequence that they came from."""


def weighting_of(header: Dataset, index: int) -> Weighting | None:
    if tags.code(header, "Modality") != "MR":
        return None
    places = tags.functional_groups(header, index, "MRImageFrameTypeSequence")
    kinds = {
        kind.upper()
        for keyword in ("FrameType", "ImageType")
        for place in places
        for kind in tags.texts(place, keyword)
    }
    name = tags.text(header, "SeriesDescription") or tags.text(header, "ProtocolName")
    name = re.sub(r"[^\w*]+|_", " ", _VERTEBRAE.sub(" ", name.lower()))
    name = _JOINED_PLANE.sub(r"\1 ", name)
    special = _named(_NAMES, name)
    if "EADC" in kinds or _EXPONENTIAL.search(name):
        return None
    if "ADC" in kinds or Weighting.ADC in special:
        return Weighting.ADC
    if _MAPS.search(name) or any(kind == "FA" or kind.endswith("MAP") for kind in kinds):
        return None
    if "DIFFUSION" in kinds or _number(header, index, "MRDiffusionSequence", "DiffusionBValue"):
        return Weighting.DWI
    timed = _by_timing(header, index)
    if special:
        return timed if (special[0], timed) == (Weighting.FLAIR, Weighting.T1) else special[0]
    if timed is Weighting.STIR and _FAT_INVERSION.search(name):
        timed = None
    stated = _STATED.get(
        next(filter(None, (tags.code(p, "AcquisitionContrast") for p in places)), "")
    )
    plain = _named(_PLAIN_NAMES, name)
    told = stated or (plain[0] if len(plain) == 1 else None)
    # Vendors state and name both of these as T2.
    if told in (Weighting.T2, Weighting.PD) and timed in (Weighting.FLAIR, Weighting.STIR):
        return timed
    return told or timed


def _named(names: dict[Weighting, str], description: str) -> list[Weighting]:
    return [
        weighting
        for weighting, pattern in names.items()
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])|[23]d(?:{pattern})\b", description)
    ]


def _by_timing(header: Dataset, index: int) -> Weighting | None:
    """From the times in milliseconds, where textbooks leave no doubt."""
    repetition = _number(header, index, "MRTimingAndRelatedParametersSequence", "RepetitionTime")
    echo = _number(header, index, "MREchoSequence", "EffectiveEchoTime", "EchoTime")
    inversion = _number(header, index, "MRModifierSequence", "InversionTimes", "InversionTime")
    sequence = {*" ".join(tags.texts(header, "ScanningSequence")).upper().split()}
    pulses = tags.code(header, "EchoPulseSequence")
    if not repetition or not echo or "EP" in sequence:
        return None
    if "GR" in sequence or pulses == "GRADIENT":
        return Weighting.T1 if 400 <= inversion <= 1300 and echo < 10 else None
    if inversion >= 1500 and echo >= 70:
        return Weighting.FLAIR
    if "IR" in sequence or tags.code(header, "InversionRecovery") == "YES":
        if 100 <= inversion <= 260 and repetition >= 1500:
            return Weighting.STIR
        return Weighting.T1 if 400 <= inversion <= 1300 and echo <= 30 else None
    if "SE" not in sequence and pulses != "SPIN":
        return None
    if repetition <= 900 and echo <= 30:
        return Weighting.T1
    if repetition >= 1000 and echo >= 70:
        return Weighting.T2
    return Weighting.PD if repetition >= 1800 and echo <= 45 else None


def _number(header: Dataset, index: int, macro: str, *keywords: str) -> float:
    places = tags.functional_groups(header, index, macro)
    return next(filter(None, (tags.number(p, key) for p in places for key in keywords)), 0.0)
