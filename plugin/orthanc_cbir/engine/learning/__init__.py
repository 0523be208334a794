"""When to learn from labels, and putting a model in force."""
