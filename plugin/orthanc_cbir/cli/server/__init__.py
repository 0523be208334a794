"""The commands that set a server up, run it and check it."""
