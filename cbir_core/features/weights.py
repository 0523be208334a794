"""Pretrained weights: pinned, checked, and fetched at most once."""

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cbir_core.arrays import Floats
from cbir_core.files import write_atomically

FILE_NAME = "model.safetensors"


class WeightsError(Exception):
    """The weights cannot be found, downloaded or read, or are not the pinned ones."""


@dataclass(frozen=True)
class Weights:
    repository: str
    revision: str
    prefix: str
    """Only the tensors whose names begin so are used."""
    sha256: str
    """The digest of those tensors' bytes, in the order of their names."""
    leading_bytes: int | None = None
    """How much of the hub's file holds its header and those tensors, if not all of it."""

    @property
    def name(self) -> str:
        return self.repository.split("/")[1]

    def load(self, folder: Path | None) -> dict[str, Floats]:
        """Read the tensors from `folder`, or else from the Hugging Face cache, downloading once."""
        if folder:
            return self._read(self._find_in(folder))
        from huggingface_hub.constants import HF_HUB_CACHE

        used_part = Path(HF_HUB_CACHE, "orthanc-cbir", self.name, FILE_NAME)
        # Where the hub's own client keeps the whole file.
        snapshots = Path(HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "snapshots")
        for path in used_part, snapshots / self.revision / FILE_NAME:
            with contextlib.suppress(WeightsError):
                return self._read(path)
        try:
            # Before the download, which would otherwise be repeated in vain at every try.
            used_part.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(used_part, save(tensors := self._download()), mode=0o644)
        except OSError as error:
            raise WeightsError(f"The weights cannot be stored in {used_part}: {error}") from error
        return tensors

    def fetch_into(self, folder: Path) -> Path:
        """Store the tensors that are used where `load(folder)` looks, unless they are there."""
        path = folder / self.name / FILE_NAME
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._read(path)
        except WeightsError:
            write_atomically(path, save(self.load(None)), mode=0o644)
        return path

    def _read(self, path: Path) -> dict[str, Floats]:
        try:
            with safe_open(path, "numpy") as file:
                names = [name for name in list(file.keys()) if name.startswith(self.prefix)]
                tensors = {name: file.get_tensor(name) for name in names}
        except (OSError, SafetensorError) as error:
            raise WeightsError(f"The weights in {path} cannot be read: {error}") from error
        return self._verified(tensors, str(path))

    def _verified(self, tensors: dict[str, Floats], source: str) -> dict[str, Floats]:
        tensors = dict(sorted(tensors.items()))
        digest = hashlib.sha256()
        for tensor in tensors.values():
            digest.update(tensor.data)
        if digest.hexdigest() != self.sha256:
            raise WeightsError(f"{source} does not hold the weights of {self.repository}")
        return tensors

    def _find_in(self, folder: Path) -> Path:
        for path in folder / self.name / FILE_NAME, folder / FILE_NAME:
            if path.is_file():
                return path
        raise WeightsError(
            f"The weights are missing: put {FILE_NAME} from huggingface.co/{self.repository} "
            f"in {folder / self.name}"
        )

    def _download(self) -> dict[str, Floats]:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            tensors = _leading_tensors(self._request(), self.prefix)
        except Exception as error:
            raise WeightsError(
                f"The weights {self.repository} cannot be downloaded from huggingface.co "
                f"({type(error).__name__}). Allow that one download, or give a folder of weights"
            ) from error
        return self._verified(tensors, "The download")

    def _request(self) -> bytearray:
        """Fetch the file's leading bytes. A server that ignores the range is cut off after them."""
        from huggingface_hub import constants, get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url = hf_hub_url(self.repository, FILE_NAME, revision=self.revision)
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if self.leading_bytes:
            headers["Range"] = f"bytes=0-{self.leading_bytes - 1}"
        content, seconds = bytearray(), constants.HF_HUB_DOWNLOAD_TIMEOUT
        with get_session().stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=seconds
        ) as response:
            response.raise_for_status()
            for chunk in response.iter_bytes():
                content += chunk
                if self.leading_bytes and len(content) >= self.leading_bytes:
                    break
        return content


def _leading_tensors(content: bytearray, prefix: str) -> dict[str, Floats]:
    """Read float32 tensors from the start of a safetensors file. The library needs all of one."""
    start = 8 + int.from_bytes(content[:8], "little")
    data = memoryview(content)[start:]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
        if name.startswith(prefix) and name != "__metadata__"
    }


def fall_back_to_cache(folder: Path) -> None:
    """Make this process and its children download into `folder`, if the user's cache is unusable.

    A service user often has no home, or inherits that of root.
    """
    if os.environ.keys() & {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}:
        return
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    usual = Path(caches, "huggingface", "hub")
    nearest = next(path for path in (usual, *usual.parents) if os.access(path, os.F_OK))
    if not (usual.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        os.environ["HF_HOME"] = str(folder)


VGG16 = Weights(
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "features.",
    "d649de3c8126095cbd4ddf98051ee4c6eb54127548e4623473d5a202c46418fe",
    leading_bytes=58_861_562,
)
DINOV2 = Weights(
    "timm/vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "",
    "18cfb10b1339c2f8c7596a7f6578f0d25ba8b8452403bde7b31a343021754886",
)
