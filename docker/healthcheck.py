"""Succeeds if searches can be answered. Its argument is the configuration that Orthanc runs on."""

import base64
import http.client
import json
import sys
from pathlib import Path
from typing import Any


def failure(configuration: dict[str, Any]) -> str | None:
    headers = {}
    if users := configuration.get("RegisteredUsers"):
        login = "{}:{}".format(*next(iter(users.items())))
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    port = configuration.get("HttpPort", 8042)
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/cbir/status", headers=headers)
        response = connection.getresponse()
        body = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return f"Orthanc does not answer: {error}"
    if response.status != 200:
        return f"HTTP {response.status} {body}"
    status = json.loads(body)
    return None if status["Ready"] else status["Problem"] or "The engine is not ready."


if __name__ == "__main__":
    sys.exit(failure(json.loads(Path(sys.argv[1]).read_bytes())))
