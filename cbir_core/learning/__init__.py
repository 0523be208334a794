"""Ranking learnt from a site's own labels."""
