"""The engine's anonymous memory between 2,000 and 20,000 instances, searched as it grows."""

from benchmarks.common import anonymous_bytes, report
from tests.pacs import Pacs
from tests.scenes import MOTIFS, picture, series

PER_SERIES = 20


def run(scratch):
    used, stored = [], 0
    with Pacs(scratch / "pacs") as pacs:
        for size in 2_000, 20_000:
            while stored < size:
                motif = MOTIFS[stored // PER_SERIES % 4]
                last = pacs.store_all(
                    series([picture(motif, stored + n, 64) for n in range(PER_SERIES)])
                )
                stored += PER_SERIES
            assert pacs.settled(3600)["Indexed"] == size
            for example in [{"Instance": last["ID"]}, {"Study": last["ParentStudy"]}] * 10:
                assert len(pacs.found(example)) == 20
            [engine] = pacs.children("engine")
            whole = sum(anonymous_bytes(child.pid) for child in pacs.children())
            used.append((anonymous_bytes(engine.pid) / 1e6, whole / 1e6))
            report(
                f"At {size:,}: the engine, and with its workers, MB",
                "{:.0f}, {:.0f}".format(*used[-1]),
            )
    report("Growth of the engine, MB", f"{used[1][0] - used[0][0]:.0f}", "under 50")
