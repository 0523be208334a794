"""Hides a patient's name, IDs and birth date in text."""

from cbir_core.text.masking.masker import Identity, Masker

__all__ = ["Identity", "Masker"]
