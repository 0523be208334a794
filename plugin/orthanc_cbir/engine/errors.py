"""Requests that cannot be met."""


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


def unknown(kind: str) -> ApiError:
    """The one answer for what does not exist and for what the caller may not see."""
    return ApiError(404, "UnknownResource", f"There is no such {kind}, or you may not read it.")
