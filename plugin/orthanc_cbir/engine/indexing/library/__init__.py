"""Keeps a generation's lesion library equal to the findings."""
