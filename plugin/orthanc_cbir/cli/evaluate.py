"""`orthanc-cbir evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from orthanc_cbir.cli.errors import CommandError, reported


def _require_extra() -> None:
    from cbir_core.features import extras

    with reported():
        if not extras.is_installed("evaluate"):
            raise CommandError(f"No report can be drawn, as {extras.how_to_install('evaluate')}.")


def evaluate(
    folders: Annotated[
        list[Path],
        typer.Argument(
            exists=True,
            file_okay=False,
            help="Each with a labels.csv, or with one sub-folder for each class.",
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it for several, or say 'all'. By default, both vgg16-fft ones."),
    ] = None,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Folder for results.json and report.html.")
    ] = Path("evaluation"),
    cache: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Folder for features. By default, under ~/.cache."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Orthanc JSON whose Cbir settings to use."),
    ] = None,
) -> None:
    """Measure retrieval on labelled folders."""
    _require_extra()

    from cbir_core import methods
    from cbir_core.evaluation import evaluate as evaluation
    from cbir_core.evaluation.collection import read_collection
    from cbir_core.evaluation.feature_cache import CACHE, FeatureCache
    from cbir_core.evaluation.labels import LabelsError
    from cbir_core.evaluation.report import summary, write_report
    from cbir_core.evaluation.series import evaluate_series
    from cbir_core.features.weights import WeightsError
    from orthanc_cbir.cli.server.configuration import read_section
    from orthanc_cbir.engine.settings import SettingsError, read_settings

    names = methods.NAMES if method == ["all"] else method or ["vgg16-fft", "vgg16-fft-paper"]
    with reported():
        if unknown := [name for name in names if name not in methods.NAMES]:
            raise CommandError(f"No method is called {unknown[0]}. Try {', '.join(methods.NAMES)}.")
        try:
            settings = read_settings(read_section(config) if config else {}, Path())
            collections = [read_collection(folder, settings.identifies) for folder in folders]
            out.mkdir(parents=True, exist_ok=True)
            chosen = [
                methods.method_named(n, settings.NullThreshold, settings.CodeBits) for n in names
            ]
            features = FeatureCache(cache or CACHE.expanduser(), settings.compute)
            pictures = [each for each in collections if not each.is_series]
            results = evaluation.evaluate(pictures, chosen, features)
            series = [
                evaluate_series(c, chosen, features, settings.compute, settings.lexicon)
                for c in collections
                if c.is_series
            ]
        except (LabelsError, SettingsError, WeightsError) as error:
            raise CommandError(str(error)) from None
        write_report(results, series, collections, out)
    for collection in collections:
        for name, reason in collection.left_out.items():
            typer.echo(f"Left out: {collection.name}/{name}: {reason}", err=True)
    typer.echo(summary(results, series))
    typer.echo(f"The report is {out / 'report.html'}")
