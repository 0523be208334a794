"""Calls `POST /cbir/reports`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cbir_core.text.messages.entries import Report
from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.waiting import poll

Outcome = Mapping[str, Any]


def send(client: Client, reports: Sequence[Report], *, patience: float) -> list[Outcome]:
    """An outcome for each. Raises `CommandError` if sending them again may succeed.

    `patience` is for how many seconds an engine that is starting or busy is tried again.
    """
    if not reports:
        return []
    status, answer = poll(
        lambda: client.call("POST", "/cbir/reports", reports),
        until=lambda response: response[0] not in (429, 502, 503, 504),
        seconds=patience,
    )
    outcomes = answer.get("Reports") if status == 200 else None
    if outcomes is not None and len(outcomes) == len(reports):
        return list(outcomes)
    if outcomes is None and status not in (400, 413):
        raise CommandError(f"Orthanc answers HTTP {status}. {answer.get('Message', '')}".strip())
    if len(reports) == 1:
        cause = answer.get("Message", f"HTTP {status}" if outcomes is None else "A nested Bundle")
        return [{"State": "Refused", "Reason": cause}]
    halves = reports[: len(reports) // 2], reports[len(reports) // 2 :]
    return [outcome for half in halves for outcome in send(client, half, patience=patience)]


def refusals(client: Client, reports: Sequence[Report]) -> list[str]:
    """Sends them once, and says why any were refused. The others are on the disk."""
    outcomes = send(client, reports, patience=0)
    return [each["Reason"] for each in outcomes if each["State"] == "Refused"]
