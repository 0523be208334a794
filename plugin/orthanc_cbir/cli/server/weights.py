"""`orthanc-cbir weights`"""

from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.errors import CommandError, reported


def weights(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="For Cbir.Weights to name.")],
    dinov2: Annotated[
        bool, typer.Option("--dinov2", help="Also what the method vgg16-dinov2 needs.")
    ] = False,
) -> None:
    """Fetch the network's weights ahead, for a machine without internet."""
    from cbir_core.features.weights import DINOV2, VGG16, WeightsError

    with reported():
        for wanted in (VGG16, DINOV2) if dinov2 else (VGG16,):
            try:
                file = wanted.fetch_into(folder)
            except WeightsError as error:
                raise CommandError(str(error)) from None
            typer.echo(f"{file} ({file.stat().st_size / 1e6:.0f} MB)")
