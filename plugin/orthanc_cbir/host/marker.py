"""Keeps in Orthanc's database whether the engine holds records, which outlasts their folder."""

from __future__ import annotations

import orthanc

_PROPERTY = 0x43424952
"""`CBIR` in ASCII. Plugins choose their own numbers, from 1024 on."""


class Marker:
    is_set = False

    def load(self) -> None:
        self.is_set = orthanc.GetGlobalProperty(_PROPERTY, "0") == "1"

    def update(self, is_set: bool) -> None:
        if is_set != self.is_set:
            self.is_set = is_set
            try:
                orthanc.SetGlobalProperty(_PROPERTY, "1" if is_set else "0")
            except orthanc.OrthancException:
                orthanc.LogWarning("CBIR: Orthanc's database cannot note that diagnoses exist.")
