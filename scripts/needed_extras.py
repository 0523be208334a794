"""Prints the extras that this machine and a configuration file, if one is given, call for."""

import contextlib
import sys
from pathlib import Path

from cbir_core.features.gpu import has_gpu
from cbir_core.methods import FisherPq, Vgg16Dinov2
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.server.configuration import read_overlay
from orthanc_cbir.engine.settings import Settings, SettingsError, read_settings


def needed_extras(config: Path | None) -> list[str]:
    settings = Settings()
    # `serve` explains what is wrong with the file.
    with contextlib.suppress(CommandError, OSError, SettingsError):
        if config:
            settings = read_settings(read_overlay(config).get("Cbir", {}), config.parent)
    if settings.Engine or settings.Method == FisherPq.name:
        return []
    wanted = {
        "gpu": settings.Runtime == "cuda" or (settings.Runtime == "auto" and has_gpu()),
        "dinov2": settings.Method == Vgg16Dinov2.name,
    }
    return [extra for extra, is_wanted in wanted.items() if is_wanted]


if __name__ == "__main__":
    print(*needed_extras(Path(sys.argv[1]) if sys.argv[1:] else None))
