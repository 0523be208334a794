"""The results as JSON, as one HTML page that needs no other file, and as a few lines of text."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from statistics import fmean

import jinja2

from cbir_core.evaluation import plots
from cbir_core.evaluation.collection import Collection, Item
from cbir_core.evaluation.evaluate import CollectionResult, MethodResult
from cbir_core.evaluation.marked import MarkedResults
from cbir_core.evaluation.series import SeriesResult
from cbir_core.evaluation.supervised import FirstTen

FORMAT = 1
_THUMBNAIL_SIDE = 112


def write_report(
    results: Sequence[CollectionResult],
    series: Sequence[SeriesResult],
    collections: Sequence[Collection],
    folder: Path,
) -> None:
    """`collections` are those of `results` and `series`, each kind in its order."""
    document = {"format": FORMAT, "mean": means(results), "sets": [asdict(r) for r in results]}
    document["series"] = [asdict(result) for result in series]
    (folder / "results.json").write_text(json.dumps(document, indent=1), "utf-8")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["thumbnail"] = _thumbnail
    items: dict[bool, list[dict[str, Item]]] = {False: [], True: []}
    for collection in collections:
        items[collection.is_series].append({item.name: item for item in collection.items})
    page = templates.get_template("report.html").render(
        sets=list(zip(results, items[False], strict=True)),
        series=list(zip(series, items[True], strict=True)),
        means=means(results),
        plots=plots,
    )
    (folder / "report.html").write_text(page, "utf-8")


def means(results: Sequence[CollectionResult]) -> dict[str, dict[str, float]]:
    """Each method's scores, averaged over the sets."""
    found = {}
    for method in results[0].methods if results else ():
        qualities = [result.methods[method].quality for result in results]
        found[method] = {
            "precision_at_10": fmean(quality.precision_at[10].mean for quality in qualities),
            "mean_average_precision": fmean(q.mean_average_precision.mean for q in qualities),
        }
    return found


def summary(results: Sequence[CollectionResult], series: Sequence[SeriesResult]) -> str:
    tables = [_precision_rows(results)] if results else []
    for result in results:
        for method, outcome in result.methods.items():
            if outcome.marked:
                tables.append(_marked_rows(f"{result.name}, {method}", outcome.marked))
    tables += [_series_rows(each, method) for each in series for method in each.methods]
    return "\n\n".join(map(_aligned, tables))


def _precision_rows(results: Sequence[CollectionResult]) -> list[list[str]]:
    rows = [["Precision at 10", *(result.name for result in results), "mean"]]
    values = {"chance": [result.chance for result in results]}
    for method in results[0].methods:
        values[method] = [r.methods[method].quality.precision_at[10].mean for r in results]
        outcomes = [result.methods[method] for result in results]
        if learnt := [each.learning for each in outcomes if each.learning]:
            values["  other half, unlearnt"] = [each.before.precision_at_10 for each in learnt]
            values["  other half, learnt"] = [each.after.precision_at_10 for each in learnt]
        if steered := [each.feedback for each in outcomes if each.feedback]:
            values["  next ten"] = [each.without.mean for each in steered]
            values["  next ten, after feedback"] = [each.with_it.mean for each in steered]
        for name, pages in _by_ranking(outcomes).items():
            values[f"  five folds, {name}"] = [page.precision for page in pages]
            values[f"    right label absent, {name}"] = [page.right_label_absent for page in pages]
    rows += [[name, *(f"{v:.3f}" for v in [*row, fmean(row)])] for name, row in values.items()]
    return rows


def _series_rows(result: SeriesResult, method: str) -> list[list[str]]:
    rows = [[f"{result.name}, {method}", "lesion shown", "box on it", "middle slice", "chance"]]
    for name, search in result.methods[method].items():
        shown, box, *trivial = (f"{share:.3f}" for share in astuple(search.shares))
        rows.append([name, shown, box if result.has_regions else "", *trivial])
    return rows


def _marked_rows(title: str, marked: MarkedResults) -> list[list[str]]:
    rows = [[title, "precision at 10", "on the lesion", "mean average precision"]]
    for name, each in marked.searches.items():
        figures = each.precision_at_10, each.on_lesion, each.mean_average_precision
        rows.append([name, *(f"{figure.mean:.3f}" if figure else "" for figure in figures)])
    return rows


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _by_ranking(outcomes: Sequence[MethodResult]) -> dict[str, list[FirstTen]]:
    studied = [each.rankings for each in outcomes if each.rankings]
    return {name: [each[name] for each in studied] for name in (studied[0] if studied else ())}


def _thumbnail(item: Item, side: int = _THUMBNAIL_SIDE) -> str:
    jpeg = item.frame().as_jpeg(side)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
