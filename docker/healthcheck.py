"""Succeeds if searches can be answered. Its argument is the configuration that Orthanc runs on."""

import base64
import http.client
import json
import os
import sys
from pathlib import Path
from typing import Any

MALFORMED = "ORTHANC_HEADERS and ORTHANC_HEADERS_FILE must hold lines like 'api-key: value'."
REFUSED = (
    "Orthanc refuses the health check's login. Give one that may GET /cbir/status and has not "
    "expired, in ORTHANC_TOKEN, ORTHANC_HEADERS or ORTHANC_HEADERS_FILE."
)


def given_headers() -> dict[str, str]:
    """The login that the environment gives, as for the commands."""
    lines = os.environ.get("ORTHANC_HEADERS", "").splitlines()
    if token := os.environ.get("ORTHANC_TOKEN", "").strip():
        lines.insert(0, f"token: {token}")
    if file := os.environ.get("ORTHANC_HEADERS_FILE"):
        lines += Path(file).read_text("utf-8-sig").splitlines()
    pairs = (line.split(":", 1) for line in lines if line.strip())
    return {name.strip().lower(): value.strip() for name, value in pairs}


def failure(configuration: dict[str, Any]) -> str | None:
    headers = {}
    if users := configuration.get("RegisteredUsers"):
        login = "{}:{}".format(*next(iter(users.items())))
        headers["authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    try:
        headers |= given_headers()
    except OSError as error:
        return f"ORTHANC_HEADERS_FILE cannot be read: {error.strerror}."
    except ValueError:
        return MALFORMED
    port = configuration.get("HttpPort", 8042)
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/cbir/status", headers=headers)
        response = connection.getresponse()
        body = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return f"Orthanc does not answer: {error}"
    except ValueError:  # its text would quote the header
        return MALFORMED
    if response.status in (401, 403):
        return REFUSED
    if response.status != 200:
        return f"HTTP {response.status} {body}"
    status = json.loads(body)
    return None if status["Ready"] else status["Problem"] or "The engine is not ready."


if __name__ == "__main__":
    sys.exit(failure(json.loads(Path(sys.argv[1]).read_bytes())))
