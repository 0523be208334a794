"""`make benchmarks`, or `python -m benchmarks NAME...` for some of them."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

NAMES = [
    "indexing",
    "thin",
    "timings",
    "backfill",
    "spots",
    "scan",
    "search",
    "reading",
    "words",
    "marked",
    "lesions",
    "series",
    "teaching",
    "closeness",
    "differential",
    "cohort",
    "ingestion",
    "report_import",
    "growth",
    "instances",
    "overload",
    "intake",
    "memory",
    "disk",
    "kills",
]


def add_series_options(parser):
    add = parser.add_argument_group("series").add_argument
    add("--set", action="append", choices=["bleeds", "gliomas", "livers"], help="ask of these only")
    add(
        "--figure",
        action="append",
        metavar="NAME",
        help="only these: study, among, mark or word; nothing, reports or findings; "
        "or one of each, as in mark-nothing",
    )
    add("--data", type=Path, metavar="FOLDER", help="where the sets are")
    add("--archive", type=Path, metavar="FOLDER", help="keep the archive here, and use it again")
    add("--sheets", type=Path, metavar="FOLDER", help="draw some queries' cards for each figure")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument(
        "--queries", type=int, metavar="N", help="lesions, series: ask only so many"
    )
    parser.add_argument(
        "--every", type=int, metavar="N", default=1, help="lesions: keep each Nth brain slice"
    )
    parser.add_argument("--studies", type=int, metavar="N", default=50_000, help="growth: up to N")
    parser.add_argument("--indexed", type=int, metavar="N", help="growth: encode only N studies")
    parser.add_argument("--database", choices=["SQLite", "PostgreSQL"], help="growth: this alone")
    parser.add_argument("--orthanc", metavar="VERSION", help="growth: such as 1.10")
    parser.add_argument("--kills", type=int, metavar="N", default=100, help="kills: so many")
    parser.add_argument("--series", type=int, metavar="N", default=100, help="backfill: N series")
    parser.add_argument("--slices", type=int, metavar="N", help="indexing: N in each series")
    parser.add_argument("--rounds", type=int, metavar="N", help="indexing: so many")
    parser.add_argument("--patients", type=int, metavar="N", help="thin: so many")
    parser.add_argument("--cases", type=int, metavar="N", default=1000, help="cohort: so many")
    add_series_options(parser)
    arguments = parser.parse_args()
    names, options = arguments.names or NAMES, {"lesions": (arguments.queries, arguments.every)}
    options["growth"] = arguments.studies, arguments.indexed, arguments.database, arguments.orthanc
    options["indexing"] = arguments.slices, arguments.rounds
    options["thin"] = (arguments.patients,)
    options["kills"] = (arguments.kills,)
    options["cohort"] = (arguments.cases,)
    options["backfill"] = (arguments.series,)
    options["series"] = (
        *(arguments.set, arguments.figure, arguments.queries),
        *(arguments.data, arguments.archive, arguments.sheets),
    )
    if unknown := set(names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    processor = next(x for x in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in x)
    print(f"{len(os.sched_getaffinity(0))} × {processor.partition(':')[2].strip()}")
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="cbir-benchmark-") as scratch:
            module.run(Path(scratch), *options.get(name, ()))


if __name__ == "__main__":
    main()
