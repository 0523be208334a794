"""One search: its examples, the hits that the caller may see, and their order."""
