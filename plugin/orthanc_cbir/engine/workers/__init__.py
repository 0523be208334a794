"""The disposable processes that touch pixels, and the engine's handles on them."""

PR_SET_PDEATHSIG = 1
"""For `prctl`: the signal that a process gets when the thread that started it ends."""
