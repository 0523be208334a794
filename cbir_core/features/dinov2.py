"""DINOv2-small, as timm defines it."""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn

from cbir_core.arrays import Floats, Picture
from cbir_core.features.network import SIDE, Compute
from cbir_core.features.vgg16_torch import normalised
from cbir_core.features.weights import DINOV2


class Dinov2:
    """In float32 on the processor, where int8 changes its features too much."""

    def __init__(self, compute: Compute) -> None:
        on_gpu = compute.runtime in ("auto", "cuda") and torch.cuda.is_available()
        self._device, self._dtype = ("cuda", torch.float16) if on_gpu else ("cpu", torch.float32)
        self.description = f"PyTorch on {self._device}"
        torch.set_num_threads(compute.threads)
        model = timm.create_model("vit_small_patch14_dinov2", img_size=SIDE)
        tensors = {name: torch.tensor(v) for name, v in DINOV2.load(compute.weights).items()}
        # This resamples the position embedding, which was trained at 518 pixels.
        model.load_state_dict(checkpoint_filter_fn(tensors, model))
        self._model = model.eval().to(self._device, self._dtype)

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        """The class token, (images, 384)."""
        with torch.inference_mode():
            batch = normalised(pictures, self._device, self._dtype)
            return np.asarray(self._model.forward_features(batch)[:, 0].cpu().float())
