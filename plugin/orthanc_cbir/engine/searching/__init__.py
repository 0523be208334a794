"""From a request to its results: examples, permissions, patients and copies."""
