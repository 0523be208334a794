"""Encodes one slice in every few millimetres of a thin series, and passes over the others."""
