"""Tells localisers from diagnostic images: by their tags, their planes and their name."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
from pydicom import Dataset

from . import tags
from .geometry import Plane, pixel_spacing, plane_of

LOCALISER = "Localisers are not searched"
MODALITIES = ("CT", "MR")
MOST_IMAGES = 64
"""No longer series is taken for a localiser by its planes or its name."""
MOST_IN_ONE_PLANE = {"CT": 4, "MR": 9}
_MOST_UNNAMED = 30
_PROJECTION_MILLIMETRES = 100
_COARSE_MILLIMETRES, _FAST_MILLISECONDS = 1.05, 15
_SAME_PLANE = math.cos(math.radians(20))
_ACROSS = math.cos(math.radians(70))

_TYPES = {"LOCALIZER", "LOCALISER", "SCOUT", "TOPOGRAM", "SURVIEW", "SCANOGRAM", "CT_SOM5 TOP"}
_CT_SCAN_OPTIONS = {"SCOUT MODE", "SCANOSCOPE", *_TYPES}
_REFORMAT_TYPE = re.compile(r"MIP|MPR|PROJECTION|REFORMAT|PJN|COLLAPSE|VRT")


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(patterns)})\b")


_NAME = re.compile(
    r"LO[CK]ALI[SZ]+(ERS?|ADORA?|ATORE?|EUR|ATOR)\b|SCOUTS?\b|\bTOPOGRAM|\bS[CK]ANOGRA"
    r"|\bESCANOGRAM|SURVIEW|\bREPERAGE|\bCENTRAGGIO|\b(3|THREE|TRI) ?PL(ANES?)? ?LOC"
    r"|ЛОКАЛАИЗЕР|ЛОКАЛИЗЕР|ТОПОГРАМ|定位[像片图]|位置決め"
)
_AMBIGUOUS_NAME = _words(
    *("(SMART)?SURVEY", "LOCA?", "LOKA?", "TOPO", "SCANO", "(TRI)?PILOTO?", "PLANSCAN"),
    *("UE?BERSICHT", "OVERZICHT", "OVERSIKT", "PLANUNG", "LO[CK]ALI[SZ]+A[TCZ]I?(ON|AO|ONE|E)"),
)
_ALIGNMENT_NAME = _words("AA ?[A-Z]* ?SCOUT", "SMART ?BRAIN")
_AFTER = _words("POST", "AFTER", "NACH", "APRES", "DOPO", "TRAS", "NO", "WITHOUT", "OHNE", "SANS")
_DIAGNOSTIC_NAME = _words(
    *("STIR", "TIRM", "FLAIR", "DWI(BS)?", "DIFF", "ADC", "M?DIXON", "CINE", "MRCP", "MRA", "TOF"),
    *("MIPS?", "MPRS?", "REFORMAT[A-Z]*", "RADIAL", "KEY"),
)
_DIAGNOSTIC_SURVEY = _words(
    *("WHOLE ?(BODY|SPINE)", "WB", "GANZKOE?RPER", "CORPS ENTIER", "SKELETAL", "BONE", "MYELOMA"),
    *("METS?", "METASTA[A-Z]*", "TRAUMA", "T [12]", "PD"),
)


def is_localiser_file(header: Dataset, frame_count: int) -> bool:
    """Whether the file shows itself to be a localiser, whatever else its series holds."""
    modality, image_type = tags.code(header, "Modality"), _codes(header, "ImageType")
    if image_type & _TYPES:
        return True
    if modality == "CT":
        return _is_ct_projection(header, image_type)
    if modality != "MR":
        return False
    if _is_alignment_volume(header):
        return True
    if not 1 < frame_count <= MOST_IMAGES:
        return False
    planes = [plane_of(header, index) for index in range(frame_count)]
    return len(_images_per_plane(planes)) > 1 and is_localiser_alone(header, frame_count)


def is_localiser_alone(header: Dataset, frame_count: int) -> bool:
    """Whether a file that comes without its series is a localiser.

    Its Instance Number tells how many images the series has at least.
    """
    count = max(frame_count, tags.integer(header, "InstanceNumber"))
    if count > MOST_IMAGES or is_reformat(_codes(header, "ImageType")):
        return False
    planes = [plane_of(header, index) for index in range(frame_count)]
    planes += planes[-1:] * (count - frame_count)
    return is_localiser_series(tags.code(header, "Modality"), _name_of(header), planes)


def is_localiser_series(modality: str, name: str, planes: Sequence[Plane | None]) -> bool:
    """Whether a series of this name, with an image in each of `planes`, is a localiser.

    A name counts only for a few images. Without one, they must lie in three planes, or for CT be
    a frontal and a lateral view.
    """
    if modality not in MODALITIES or not 0 < len(planes) <= MOST_IMAGES:
        return False
    words, counts = _spelled(name), _images_per_plane(planes)
    if _names_a_localiser(words):
        return len(counts) > 1 or len(planes) <= MOST_IN_ONE_PLANE[modality]
    if _DIAGNOSTIC_NAME.search(words) or len(planes) > _MOST_UNNAMED:
        return False
    if modality == "CT" and counts == [1, 1]:
        return all(plane and abs(plane.normal[2]) < _ACROSS for plane in planes)
    # A stack with a reference image or two is mostly in one plane.
    return len(counts) == 3 and 3 * max(counts) <= 2 * len(planes)


def is_reformat(image_type: Collection[str]) -> bool:
    """Whether the image was computed from a volume. Those too come as a few, in three planes."""
    return any(_REFORMAT_TYPE.search(value.upper()) for value in image_type)


def series_name(modality: str, description: str, protocol: str) -> str:
    """The name to judge by. An MR protocol is one series, while a CT protocol is a whole study."""
    return description or (protocol if modality == "MR" else "")


def _is_alignment_volume(header: Dataset) -> bool:
    """Whether this is the quick, coarse volume from which an MR scanner places the slices."""
    words = _spelled(_name_of(header))
    found = _ALIGNMENT_NAME.search(words)
    if not found or _AFTER.search(words[: found.start()]):
        return False
    places = tags.functional_groups(header, 0, "MRTimingAndRelatedParametersSequence")
    fast = any(0 < (tags.number(p, "RepetitionTime") or 0) <= _FAST_MILLISECONDS for p in places)
    places = tags.functional_groups(header, 0, "PixelMeasuresSequence")
    sides = [*(pixel_spacing(header, 0) or ()), *(tags.number(p, "SliceThickness") for p in places)]
    return fast and max(filter(None, sides), default=0) > _COARSE_MILLIMETRES


def _is_ct_projection(header: Dataset, image_type: set[str]) -> bool:
    """Whether the tube stood still (PS3.3 C.8.15.3.2), or the "slice" is as thick as a patient."""
    places = tags.functional_groups(header, 0, "CTAcquisitionTypeSequence")
    if any(tags.code(place, "AcquisitionType") == "CONSTANT_ANGLE" for place in places):
        return True
    if "AXIAL" in image_type or "DERIVED" in image_type or is_reformat(image_type):
        return False
    thickness = tags.number(header, "SliceThickness") or 0
    return thickness >= _PROJECTION_MILLIMETRES or bool(
        _codes(header, "ScanOptions") & _CT_SCAN_OPTIONS
    )


def _images_per_plane(planes: Sequence[Plane | None]) -> list[int]:
    """How many images lie in each of up to three planes at right angles.

    Empty if any lies between those, as in a radial series, or if a plane is unknown.
    """
    axes: list[tuple[float, ...]] = []
    counts: list[int] = []
    for plane in sorted(planes, key=lambda plane: plane.normal if plane else ()):
        if plane is None:
            return []
        cosines = [abs(float(np.dot(axis, plane.normal))) for axis in axes]
        if all(cosine < _ACROSS for cosine in cosines):
            axes.append(plane.normal)
            counts.append(1)
        elif max(cosines) > _SAME_PLANE:
            counts[cosines.index(max(cosines))] += 1
        else:
            return []
    return counts


def _names_a_localiser(words: str) -> bool:
    found = _NAME.search(words)
    if not (found or _DIAGNOSTIC_NAME.search(words) or _DIAGNOSTIC_SURVEY.search(words)):
        found = _AMBIGUOUS_NAME.search(words)
    return found is not None and not _AFTER.search(words[: found.start()])


def _spelled(name: str) -> str:
    """In capitals without accents, with one space around each run of letters or digits."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return " ".join(re.findall(r"\d+|[^\W\d_]+", plain.upper()))


def _name_of(header: Dataset) -> str:
    names = (tags.text(header, keyword) for keyword in ("SeriesDescription", "ProtocolName"))
    return series_name(tags.code(header, "Modality"), *names)


def _codes(header: Dataset, keyword: str) -> set[str]:
    return {value.upper() for value in tags.texts(header, keyword)}
