"""Kills amid random stores, overwrites, deletes and writes, which must lose nothing."""

import contextlib
import random
import time

import psutil

from tests.pacs import eventually, is_running
from tests.plugin.writers import Writers
from tests.scenes import MOTIFS, picture, scene, upload


def assert_index_equals_archive(pacs):
    """Seen from outside: each stored image is counted once, and found by its present pixels."""
    instances = set(pacs.get("/instances"))
    status = pacs.settled()
    assert (status["Indexed"], status["Skipped"], status["Failed"]) == (len(instances), 0, 0)
    everything = {"Level": "Instance", "Limit": 1000, "IncludeCopies": True, "field": "Instance"}
    assert sorted(pacs.found(upload(picture("rings")), **everything)) == sorted(instances)
    for instance in instances:
        pixels = pacs.http.get(f"/instances/{instance}/image-uint8").content
        results = pacs.search(upload(pixels), Level="Instance", Limit=4, IncludeCopies=True)[
            "Results"
        ]
        assert instance in [
            result["Instance"] for result in results if result["Similarity"] > 0.9999
        ]


def wreak(pacs, kills, seed):
    """Returns how often each thing was done."""
    chance, held, seen = random.Random(seed), {}, set()
    done = dict.fromkeys(
        ["store", "overwrite", "delete", "Orthanc", "engine", "encoder", "decoder"], 0
    )

    writers = Writers(pacs)

    def change():
        action = chance.choices(["store", "overwrite", "delete"], [3, 3, 2 + len(held) / 40])[0]
        pixels = picture(chance.choice(MOTIFS), chance.randrange(10**9))
        if action == "store" or not held:
            action, source = "store", scene(pixels=pixels)
            held[pacs.store(source)["ID"]] = source
        elif action == "overwrite":
            source = held[chance.choice(list(held))]
            source.PixelData = pixels.tobytes()
            pacs.store(source)
        else:
            del held[instance := chance.choice(list(held))]
            pacs.delete(f"/instances/{instance}")
        done[action] += 1

    for _ in range(kills):
        victim = chance.choice(["Orthanc", "engine", "engine", "encoder", "decoder"])
        # Most kills land in the middle of indexing, and the rest while the engine starts.
        if victim.endswith("coder") or chance.random() < 0.75:
            eventually(lambda: pacs.status()["Ready"])
        for _ in range(chance.randrange(5, 25)):
            change()
        with writers.writing():
            time.sleep(chance.uniform(0, 0.4))
            seen.update(pacs.children())
            if victim == "Orthanc":
                pacs.kill()
            else:
                while not (found := pacs.children(victim)):
                    change()
                    time.sleep(0.1)
                with contextlib.suppress(psutil.NoSuchProcess):
                    found[0].kill()
        if victim == "Orthanc":
            pacs.start()
        done[victim] += 1

    done |= writers.check_and_remove()
    assert set(pacs.get("/instances")) == set(held)
    eventually(lambda: pacs.settled()["Indexed"] == len(held))
    assert_index_equals_archive(pacs)
    seen.update(pacs.children())
    pacs.stop()
    assert pacs.process.returncode == 0
    eventually(lambda: not any(map(is_running, seen)), 5)
    return done | {"left": len(held)}
