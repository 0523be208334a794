"""Measures retrieval on labelled images."""

from cbir_core.evaluation.labels import LabelledImage, LabelsError, read_labelled_folder

__all__ = ["LabelledImage", "LabelsError", "read_labelled_folder"]
