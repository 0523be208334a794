"""Why a file gives no picture. Every message is fit for a log: none holds patient data."""

from collections.abc import Iterator
from contextlib import contextmanager


class PixelError(Exception):
    """The file gives no picture to search."""


class NotSearchable(PixelError):
    """A sound file that is not a picture to search."""


class TooLarge(NotSearchable):
    """A file past one of the stated limits."""


class RegionUnseen(NotSearchable):
    """A region wholly outside the part of the picture that is searched."""


class Unreadable(PixelError):
    """A damaged file, or one that no decoder understands."""


@contextmanager
def failing_as(reason: str) -> Iterator[None]:
    """Turn whatever a parser or a codec raises into `Unreadable(reason)`."""
    try:
        yield
    except (PixelError, MemoryError):
        raise
    except Exception:
        # The cause is dropped because its text may quote tag values.
        raise Unreadable(reason) from None
