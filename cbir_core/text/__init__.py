"""Words: folding them for search, and masking those that name a patient."""
