"""Hides a patient's name, IDs and birth date in text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cbir_core.text.masking.birth_dates import find_date
from cbir_core.text.masking.names import Name
from cbir_core.text.masking.patient_ids import PatientIds
from cbir_core.text.masking.tokens import TOKEN, Span
from cbir_core.text.masking.vocabulary import is_medical
from cbir_core.text.words import fold

MASK = "***"
_LONGEST_NAME = 200
"""PS3.5 6.2: three groups of 64 characters."""


@dataclass(frozen=True)
class Identity:
    """What names a patient, as DICOM spells it."""

    name: str
    ids: tuple[str, ...]
    birth_date: str

    @classmethod
    def of(cls, patient: Mapping[str, str | None]) -> "Identity":
        """Reads Orthanc's `PatientMainDicomTags`."""
        listed = "\\".join(patient.get(tag) or "" for tag in ("PatientID", "OtherPatientIDs"))
        ids = filter(None, (each.strip()[:64] for each in listed.split("\\")[:16]))
        name, born = patient.get("PatientName") or "", patient.get("PatientBirthDate") or ""
        return cls(name, tuple(ids), born)


class Masker:
    """Hides every identity that a study's patient has had, and leaves medical words readable."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        identities = list(dict.fromkeys(identities))
        named = list(map(_read_name, identities))
        self._names = [name for name, _ in named]
        ids = [each for identity in identities for each in identity.ids]
        ids += [number for _, numbers in named for number in numbers]
        self._ids = PatientIds(each for each in ids if not is_medical(fold(each)))
        self._birth_dates = {identity.birth_date for identity in identities}

    def __call__(self, text: str) -> str:
        """Masks prose or a description."""
        return self._masked(text, is_label=False)

    def label(self, label: str) -> str:
        """Masks a label, in which a capital or a word by itself is no sign of a name."""
        return self._masked(label, is_label=True)

    def accession_number(self, number: str) -> str:
        """The number unchanged, or empty if it gives the patient away.

        It is never masked in part: in a DICOM query `***` would match other patients' studies.
        """
        return "" if self._ids.are_in_code(number) or self.label(number) != number else number

    def _masked(self, text: str, *, is_label: bool) -> str:
        if not text:
            return text
        spans = list(self._ids.find(text))
        spans += [span for name in self._names for span in name.find(text, is_label=is_label)]
        spans += [span for date in self._birth_dates for span in find_date(text, date)]
        return masked(text, spans)


def masked(text: str, spans: Iterable[Span]) -> str:
    """Puts a mask in place of each span, and one for those that overlap."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _read_name(identity: Identity) -> tuple[Name, list[str]]:
    """The words of a PatientName, and those of its parts that are numbers and so count as IDs."""
    name, folder = identity.name[:_LONGEST_NAME], ""
    # `orthanc-cbir import` gives a picture the ID and the name "<folder>-<patient>".
    if "-" in name and name in (re.sub(r"[\^=]", " ", each) for each in identity.ids):
        folder, _, name = name.rpartition("-")
        if re.search(r"\d", name):
            return Name([], TOKEN.findall(folder)), [name] if len(name) > 3 else []
    # PS3.5 6.2.1: family, given and middle name. The prefix and suffix are titles.
    parts = [part for group in name.split("=") for part in group.split("^")[:3]]
    numbers = [word for part in parts for word in part.split() if re.search(r"\d", word)]
    return Name(parts, TOKEN.findall(folder)), numbers
