"""Pretrained weights: pinned, checked, and fetched at most once."""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cbir_core.arrays import Floats

FILE_NAME = "model.safetensors"


class WeightsError(Exception):
    """The weights cannot be had, or are not the pinned ones."""


@dataclass(frozen=True)
class Weights:
    repository: str
    revision: str
    prefix: str
    """Only the tensors whose names begin so are used."""
    sha256: str
    """Of those tensors' bytes, in the order of their names."""

    @property
    def name(self) -> str:
        return self.repository.split("/")[1]

    def load(self, folder: Path | None) -> dict[str, Floats]:
        """The tensors from `folder`, or else from the Hugging Face cache, downloading once."""
        path = self._find_in(folder) if folder else self._download()
        try:
            with safe_open(path, "numpy") as file:
                names = sorted(name for name in list(file.keys()) if name.startswith(self.prefix))
                tensors = {name: file.get_tensor(name) for name in names}
        except (OSError, SafetensorError) as error:
            raise WeightsError(f"The weights in {path} cannot be read: {error}") from error
        digest = hashlib.sha256()
        for tensor in tensors.values():
            digest.update(tensor.data)
        if digest.hexdigest() != self.sha256:
            raise WeightsError(f"{path} does not hold the weights of {self.repository}")
        return tensors

    def fetch_into(self, folder: Path) -> Path:
        """Leaves the tensors that are used where `load(folder)` looks, unless they are there."""
        path = folder / self.name / FILE_NAME
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            with contextlib.suppress(WeightsError):
                self.load(folder)
                return path
        # An engine may be watching the folder, and must never find half a file.
        draft = path.with_suffix(".draft")
        draft.write_bytes(save(self.load(None)))
        return draft.replace(path)

    def _find_in(self, folder: Path) -> Path:
        for path in folder / self.name / FILE_NAME, folder / FILE_NAME:
            if path.is_file():
                return path
        raise WeightsError(
            f"The weights are missing: put {FILE_NAME} from huggingface.co/{self.repository} "
            f"in {folder / self.name}"
        )

    def _download(self) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import hf_hub_download

        try:
            # A file that is cached under a commit's hash is returned without any request.
            return Path(hf_hub_download(self.repository, FILE_NAME, revision=self.revision))
        except Exception as error:
            raise WeightsError(
                f"The weights {self.repository} cannot be downloaded from huggingface.co "
                f"({type(error).__name__}). Allow that one download, or give a folder of weights"
            ) from error


def fall_back_to_cache(folder: Path) -> None:
    """Has this process and its children download into `folder`, if the user's cache is unusable.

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
)
DINOV2 = Weights(
    "timm/vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "",
    "18cfb10b1339c2f8c7596a7f6578f0d25ba8b8452403bde7b31a343021754886",
)
