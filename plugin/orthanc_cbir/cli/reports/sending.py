"""Calls `POST /cbir/reports`, and `merge-patient` below it."""

import itertools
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
    outcomes: list[Outcome] = []
    for is_merge, run in itertools.groupby(reports, lambda each: "FormerPatientID" in each):
        if is_merge:
            outcomes += [_merge(client, each, patience) for each in run]
        else:
            outcomes += _store(client, list(run), patience)
    return outcomes


def _post(client: Client, route: str, body: object, patience: float) -> tuple[int, dict[str, Any]]:
    return poll(
        lambda: client.call("POST", route, body),
        until=lambda response: response[0] not in (429, 502, 503, 504),
        seconds=patience,
    )


def _failure(status: int, answer: Outcome) -> CommandError:
    return CommandError(f"Orthanc answers HTTP {status}. {answer.get('Message', '')}".strip())


def _merge(client: Client, merge: Report, patience: float) -> Outcome:
    status, answer = _post(client, "/cbir/reports/merge-patient", merge, patience)
    if status == 200:
        return {"State": "Shown", "Change": "Merged"}
    if status in (400, 403, 409, 413):  # sending it again would hold up every report behind it
        return {"State": "Refused", "Reason": answer.get("Message", f"HTTP {status}")}
    raise _failure(status, answer)


def _store(client: Client, reports: Sequence[Report], patience: float) -> list[Outcome]:
    status, answer = _post(client, "/cbir/reports", reports, patience)
    outcomes = answer.get("Reports") if status == 200 else None
    if outcomes is not None and len(outcomes) == len(reports):
        return list(outcomes)
    if outcomes is None and status not in (400, 413):
        raise _failure(status, answer)
    if len(reports) == 1:
        cause = answer.get("Message", f"HTTP {status}" if outcomes is None else "A nested Bundle")
        return [{"State": "Refused", "Reason": cause}]
    halves = reports[: len(reports) // 2], reports[len(reports) // 2 :]
    return [outcome for half in halves for outcome in _store(client, half, patience)]


def refusals(client: Client, reports: Sequence[Report]) -> list[str]:
    """Sends them once, and says why any were refused. The others are on the disk."""
    outcomes = send(client, reports, patience=0)
    return [each["Reason"] for each in outcomes if each["State"] == "Refused"]
