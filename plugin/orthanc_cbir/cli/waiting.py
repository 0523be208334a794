"""Waits for Orthanc or the engine to become ready."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def poll(
    read: Callable[[], T], *, until: Callable[[T], bool], seconds: float, interval: float = 1.0
) -> T:
    """Calls `read` until its value is accepted or the time is up, and returns the last value."""
    deadline = time.monotonic() + seconds
    while not until(value := read()) and time.monotonic() < deadline:
        time.sleep(interval)
    return value
