"""Sends files to Orthanc, a few at a time, and reports on them."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from orthanc_cbir.cli.client import PARALLEL_UPLOADS, Client, Stored, Unreachable
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.images.sources import FoundFiles, ImportSource
from orthanc_cbir.cli.login import Refused

# Uploads queued at once: enough to keep the threads busy behind one large file.
_WINDOW = 16 * PARALLEL_UPLOADS
_MOST_NAMED = 10


@dataclass
class ImportCounts:
    stored: int = 0
    already_there: int = 0
    passed_over: int = 0
    failed: int = 0
    instances: dict[Path, str] = field(default_factory=dict)
    """Orthanc's identifier of each file that it now holds."""

    def __str__(self) -> str:
        return (
            f"{self.stored} stored, {self.already_there} already there, "
            f"{self.passed_over} passed over, {self.failed} failed."
        )


def upload(found: FoundFiles, client: Client) -> ImportCounts:
    """Names each bad file on stderr and carries on. Only losing Orthanc or the login ends it."""
    counts = ImportCounts(passed_over=len(found.passed_over))
    _name_passed_over(found.passed_over)

    def fail(path: Path, cause: object) -> None:
        counts.failed += 1
        tqdm.write(f"Failed: {path}: {cause}", file=sys.stderr)

    for path, cause in found.failures:
        fail(path, cause)
    pool = ThreadPoolExecutor(PARALLEL_UPLOADS)
    uploads = _submit(pool, found.sources, client)
    try:
        with tqdm(uploads, desc="Importing", total=len(found.sources), unit="file") as progress:
            for source, outcome in progress:
                try:
                    instance, is_new = outcome.result()
                except (Unreachable, Refused) as error:
                    raise CommandError(f"{error} So far: {counts} A second run resumes.") from error
                except (CommandError, OSError) as error:
                    fail(source.path, error)
                else:
                    counts.instances[source.path] = instance
                    counts.stored += is_new
                    counts.already_there += not is_new
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return counts


def _name_passed_over(files: list[tuple[Path, str]]) -> None:
    """Name the first few of each kind, since a disc's viewer can have thousands."""
    seen: Counter[tuple[str, str]] = Counter()
    for path, cause in files:
        seen[kind := (path.suffix.lower(), cause)] += 1
        if seen[kind] <= _MOST_NAMED:
            print(f"Passed over: {path}: {cause}", file=sys.stderr)
    for (suffix, cause), count in seen.items():
        if count > _MOST_NAMED:
            print(
                f"Passed over: {count - _MOST_NAMED} more like *{suffix}: {cause}", file=sys.stderr
            )


def _submit(
    pool: ThreadPoolExecutor, sources: list[ImportSource], client: Client
) -> Iterator[tuple[ImportSource, Future[Stored]]]:
    queued: deque[tuple[ImportSource, Future[Stored]]] = deque()
    for source in sources:
        queued.append((source, pool.submit(_store, source, client)))
        if len(queued) == _WINDOW:
            yield queued.popleft()
    yield from queued


def _store(source: ImportSource, client: Client) -> Stored:
    with source.open() as file:
        return client.store(file)
