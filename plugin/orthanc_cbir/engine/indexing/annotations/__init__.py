"""Findings that are read from the archive's own annotations, and kept with the index."""
