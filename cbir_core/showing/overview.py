"""The slice that stands for a series when nothing is known of where to look."""

from cbir_core.showing.stacks import Stack


def overview(stack: Stack) -> list[int]:
    """Return the keys of the series' full slices, from the middle outwards."""
    keys = stack.keys
    return [keys[n] for n in sorted(range(len(keys)), key=lambda n: abs(n - len(keys) // 2))]
