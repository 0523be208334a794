"""`orthanc-cbir import`"""

from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.connection import DEFAULT_URL, Url, User, connect
from orthanc_cbir.cli.errors import CommandError, reported


def import_(
    path: Annotated[
        Path, typer.Argument(exists=True, help="A file, or a folder of DICOM files or pictures.")
    ],
    url: Url = DEFAULT_URL,
    user: User = None,
    diagnoses: Annotated[
        bool, typer.Option("--diagnoses", help="Also load `label` and `text` as diagnoses.")
    ] = False,
    findings: Annotated[
        bool, typer.Option("--findings", help="Also save each `region` as a finding.")
    ] = False,
) -> None:
    """Load DICOM files, or a folder of pictures, into an Orthanc."""
    from orthanc_cbir.cli.diagnoses.diagnosis_rows import rows_of, send
    from orthanc_cbir.cli.diagnoses.finding_rows import save_regions
    from orthanc_cbir.cli.images.sources import find_sources
    from orthanc_cbir.cli.images.upload import upload

    with reported():
        client = connect(url, user)
        found = find_sources(path, labelled=diagnoses)
        if not found.sources and not found.failures:
            advice = " Give the folder that holds it." if path.suffix.lower() == ".csv" else ""
            raise CommandError(f"There are no DICOM files or pictures in {path}.{advice}")
        if diagnoses and not any(source.label or source.text for source in found.sources):
            raise CommandError(f"No image in {path} has a 'label' or a 'text' for --diagnoses.")
        if findings and not any(source.region for source in found.sources):
            raise CommandError(f"No image in {path} has a 'region' in a labels.csv for --findings.")
        counts = upload(found, client)
        typer.echo(counts)
        refused = diagnoses and send(rows_of(found.sources), client)
        if findings:
            refused |= save_regions(found.sources, counts.instances, client)
    if counts.failed or refused:
        raise typer.Exit(1)
