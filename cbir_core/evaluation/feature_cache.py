"""A collection's features, computed by the product's own encoder and kept for the next run."""

import hashlib
import io
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import Arrays, Features, Floats, spread
from cbir_core.evaluation.collection import Collection, Item
from cbir_core.features.marks import MarkedPictures, marked_pictures
from cbir_core.features.network import Compute
from cbir_core.files import write_atomically
from cbir_core.methods import Encoder, FisherPq, Method
from cbir_core.pixels import PIPELINE_VERSION

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "orthanc-cbir", "features")
_CHUNK = 64
"""Images to a cache file, so that an interrupted run loses little."""


@dataclass(frozen=True)
class CollectionFeatures:
    method: Method
    """Trained, where it needs to be."""
    features: Features
    uncompressed: Floats | None
    """The Fisher vectors, which the product does not store."""
    seconds_per_image: float
    runtime: str


class FeatureCache:
    def __init__(self, cache: Path, compute: Compute) -> None:
        self._cache, self._compute = cache, compute
        self._encoders: dict[str, Encoder] = {}

    def describe(self, method: Method, collection: Collection) -> CollectionFeatures:
        items = collection.items
        key = _digest(method.recipe, PIPELINE_VERSION, self._compute.runtime)
        if method.training_images:
            sample = [items[at] for at in spread(len(items), method.training_images)]
            key = _digest(key, [item.content for item in sample])
            method = method.trained(self._load(key) or self._save(key, self._train(method, sample)))
        parts = []
        with tqdm(desc=f"{collection.name}, {method.name}", total=len(items), unit="image") as bar:
            for chunk in (items[at : at + _CHUNK] for at in range(0, len(items), _CHUNK)):
                name = _digest(key, [item.content for item in chunk])
                parts.append(self._load(name) or self._save(name, self._encode(key, method, chunk)))
                bar.update(len(chunk))
        return CollectionFeatures(
            method,
            np.vstack([part["features"] for part in parts]),
            np.vstack([part["whole"] for part in parts], dtype=np.float32)
            if "whole" in parts[0]
            else None,
            sum(float(part["seconds"]) for part in parts) / len(items),
            str(parts[0]["runtime"]),
        )

    def describe_marks(self, method: Method, collection: Collection) -> dict[int, Features]:
        """The row of each marked image's mark, by the image's place."""
        key = _digest(method.recipe, PIPELINE_VERSION, self._compute.runtime)
        marked = [
            (n, item, item.lesion.region) for n, item in enumerate(collection.items) if item.lesion
        ]
        rows: dict[int, Features] = {}
        starts = range(0, len(marked), _CHUNK)
        for at in tqdm(
            starts, f"{collection.name}, marks", unit_scale=_CHUNK, unit="mark", leave=False
        ):
            chunk = marked[at : at + _CHUNK]
            name = _digest(key, "marks", [(item.content, region) for _, item, region in chunk])
            if (found := self._load(name)) is None:
                pictures = [marked_pictures(item.frame(), region) for _, item, region in chunk]
                found = self._save(name, _encode_marks(self._encoder(key, method), pictures))
            rows.update(zip((place for place, *_ in chunk), found["marks"], strict=True))
        return rows

    def _encoder(self, key: str, method: Method) -> Encoder:
        if key not in self._encoders:
            self._encoders = {key: method.encoder(self._compute)}
        return self._encoders[key]

    def _train(self, method: Method, sample: Sequence[Item]) -> Arrays:
        pictures = [method.view.of(item.frame()) for item in sample]
        with tqdm(bar_format="{desc} [{elapsed}]", leave=False) as bar:
            for step in method.train(pictures, self._compute.threads):
                if not isinstance(step, str):
                    return step
                bar.set_description_str(f"Training {method.name}: {step}")
        raise AssertionError("training ends with a model")

    def _encode(self, key: str, method: Method, items: Sequence[Item]) -> Arrays:
        encoder, threads = self._encoder(key, method), self._compute.threads
        began, whole = time.perf_counter(), {}
        with ThreadPoolExecutor(threads) as pool:
            pictures = list(pool.map(lambda item: method.view.of(item.frame()), items))
        if isinstance(method, FisherPq):
            vectors = method.fisher_vectors(pictures, threads)
            features, whole = method.compressed(vectors), {"whole": vectors.astype(np.float16)}
        else:
            starts = range(0, len(pictures), encoder.batch)
            features = np.vstack(
                [encoder.describe(pictures[at : at + encoder.batch]) for at in starts]
            )
        seconds = np.array(time.perf_counter() - began)
        return {
            "features": features,
            "seconds": seconds,
            "runtime": np.array(encoder.runtime),
        } | whole

    def _load(self, name: str) -> Arrays | None:
        path = self._cache / f"{name}.npz"
        return dict(np.load(path)) if path.exists() else None

    def _save(self, name: str, arrays: Arrays) -> Arrays:
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        np.savez(saved := io.BytesIO(), allow_pickle=False, **arrays)
        write_atomically(self._cache / f"{name}.npz", saved.getvalue())
        return arrays


def _encode_marks(encoder: Encoder, pictures: Sequence[MarkedPictures]) -> Arrays:
    assert encoder.describe_marks, "only a method with regions is asked"
    batches = (pictures[at : at + encoder.batch] for at in range(0, len(pictures), encoder.batch))
    return {"marks": np.vstack([encoder.describe_marks(batch)[1] for batch in batches])}


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
