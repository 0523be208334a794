"""The engine's errors, and how each is put into words."""

import traceback
from pathlib import Path

from cbir_core.index import StoreError


class OperationalError(Exception):
    """A condition that an operator can mend. Its message is fit for the log and the status."""


class DiskFull(OperationalError):
    pass


class ApiError(Exception):
    """A request that cannot be met."""

    def __init__(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers
        self.example: int | None = None
        """The place of the example that a search failed for."""


def bad_request(reason: str) -> ApiError:
    return ApiError(400, "BadRequest", f"{reason}.")


def unknown(kind: str) -> ApiError:
    """The one answer for what does not exist and for what the caller may not see."""
    return ApiError(404, "UnknownResource", f"There is no such {kind}, or you may not read it.")


def explain(error: BaseException) -> str:
    """Describe an error. An unforeseen one may quote a patient, so gives only kind and place."""
    if isinstance(error, OperationalError):
        return str(error)
    if isinstance(error, StoreError):
        return f"The index cannot be used: {error}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    places = traceback.extract_tb(error.__traceback__)[-4:]
    trail = " < ".join(f"{Path(place.filename).name}:{place.lineno}" for place in reversed(places))
    return f"Unexpected {type(error).__name__} at {trail}"
