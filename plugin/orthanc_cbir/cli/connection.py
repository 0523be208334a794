"""The options by which a command reaches a running Orthanc."""

import os
from typing import Annotated

import typer

from orthanc_cbir.cli.client import Client

DEFAULT_URL = "http://localhost:8042"

Url = Annotated[str, typer.Option(help="Orthanc's address.")]
User = Annotated[
    str | None,
    typer.Option(
        help="Orthanc user. The password comes from ORTHANC_PASSWORD or a prompt. To log in "
        "with a token instead, set ORTHANC_TOKEN, ORTHANC_HEADERS or ORTHANC_HEADERS_FILE."
    ),
]


def connect(url: str, user: str | None) -> Client:
    client = Client(url, (user, _password(user)) if user else None)
    client.check()
    return client


def _password(user: str) -> str:
    if password := os.environ.get("ORTHANC_PASSWORD"):
        return password
    return str(typer.prompt(f"Password for {user}", hide_input=True, err=True))
