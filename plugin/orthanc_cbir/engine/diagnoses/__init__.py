"""What cases turned out to be: the store of diagnoses, and the catalogue that searches text."""
