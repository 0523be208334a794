"""The text index and its updater. It can be rebuilt, and the records never read it."""
