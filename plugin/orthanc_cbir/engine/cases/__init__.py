"""What people wrote about cases: the diagnoses, their store, and the text index."""
