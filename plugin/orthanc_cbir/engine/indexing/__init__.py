"""Keeping the index equal to the archive."""
