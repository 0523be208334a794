"""Choosing the picture that stands for a case."""
