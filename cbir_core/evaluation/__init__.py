"""Measuring retrieval on labelled folders, with the product's own code."""
