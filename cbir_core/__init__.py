"""Content-based image retrieval: pixels, features, codes, index, search."""
