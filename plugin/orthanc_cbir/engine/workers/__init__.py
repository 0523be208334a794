"""The disposable processes that touch pixels, and the engine's handles on them."""
