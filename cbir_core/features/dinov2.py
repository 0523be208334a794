"""DINOv2-small, as timm defines it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn

from cbir_core.arrays import Floats, Picture
from cbir_core.features.descriptor import unit
from cbir_core.features.gpu import Model, load_preferring_gpu
from cbir_core.features.network import SIDE, Compute
from cbir_core.features.vgg16 import LEAST_AGREEMENT, check_pictures
from cbir_core.features.vgg16_torch import normalised
from cbir_core.features.weights import DINOV2


def load_dinov2(compute: Compute) -> Model[Floats]:
    """Load DINOv2 on a GPU that agrees with float32, or else on the processor."""
    torch.set_num_threads(compute.threads)
    tensors = DINOV2.load(compute.weights)
    # Not int8, which changes its features too much.
    exact = Dinov2(tensors, "cpu", torch.float32)

    def is_right(model: Model[Floats]) -> bool:
        ours, right = (unit(each(check_pictures())[:, 0]) for each in (model, exact))
        return bool((ours * right).sum(axis=1).min() >= LEAST_AGREEMENT)

    on_gpu = partial(Dinov2, tensors, "cuda", torch.float16)
    return load_preferring_gpu(compute.runtime, on_gpu, lambda: exact, is_right)


class Dinov2:
    def __init__(self, weights: dict[str, Floats], device: str, dtype: torch.dtype) -> None:
        self.description = f"PyTorch on {device}"
        self.batch = 64
        self._device, self._dtype = device, dtype
        model = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE)
        tensors = {name: torch.tensor(value) for name, value in weights.items()}
        # This resamples the position embedding, which was trained at 518 pixels.
        model.load_state_dict(checkpoint_filter_fn(tensors, model))
        self._model = model.eval().to(self._device, self._dtype)

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        """Return (images, 257, 384): the class token, and then 16 × 16 patches."""
        with torch.inference_mode():
            batch = normalised(pictures, self._device, self._dtype)
            return np.asarray(self._model.forward_features(batch).cpu().float())
