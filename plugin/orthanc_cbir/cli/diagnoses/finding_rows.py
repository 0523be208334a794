"""Sends findings to the plugin, and fetches them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cbir_core.evaluation.labels import LabelsError, parse_region
from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.images.sources import ImportSource
from orthanc_cbir.cli.rows import Report, Row, batches, listed, refusal, write

_EXPORTED = "/cbir/admin/findings"
_MOST_ROWS = 50
"""Each costs the engine the decoding of an image."""


def save_regions(
    sources: Sequence[ImportSource], instances: Mapping[Path, str], client: Client
) -> bool:
    """Saves the regions of the files that were stored. Returns whether any is bad."""
    marked = [source for source in sources if source.region and source.path in instances]
    return _send(
        [_row(each, instances[each.path]) for each in marked], client, "/cbir/findings/rows"
    )


def restore_findings(entries: Sequence[Row], client: Client, *, dry_run: bool) -> bool:
    """Puts back exported findings. Returns whether any is bad or a conflict."""
    return _send(entries, client, _EXPORTED, dry_run=dry_run)


def fetch_findings(client: Client) -> tuple[list[Any], int]:
    """All saved findings that this user may read, and the number of those they may not."""
    items, forbidden = listed(client, _EXPORTED)
    return [item["Finding"] for item in items], forbidden


def _row(source: ImportSource, instance: str) -> Row:
    try:
        region = list(parse_region(source.region))
    except LabelsError as error:
        return Row(str(source.path), {}, str(error))
    labels = [source.label] if source.label else []
    row = {"Instance": instance, "Region": region, "Labels": labels, "Text": source.text}
    # What is empty is not mentioned, so that what is stored for it stays.
    return Row(str(source.path), {name: value for name, value in row.items() if value})


def _send(entries: Sequence[Row], client: Client, route: str, *, dry_run: bool = False) -> bool:
    report, sound = Report("Findings", dry_run), [entry for entry in entries if not entry.fault]
    for entry in entries:
        if entry.fault:
            report.add(entry, refusal(entry.fault))
    with tqdm(desc="Findings", total=len(sound), unit="row", delay=2) as bar:
        for batch in batches(sound, _MOST_ROWS):
            for entry, written in write(batch, client, route, dry_run=dry_run):
                report.add(entry, written)
            bar.update(len(batch))
    print(report)
    return report.has_faults
