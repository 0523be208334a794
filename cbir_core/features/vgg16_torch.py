"""VGG-16 as torchvision defines it: the reference, and the path for a GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.models.vgg import cfgs, make_layers

from cbir_core.arrays import Floats, Picture
from cbir_core.features import cells
from cbir_core.features.network import IMAGENET_DEVIATION, IMAGENET_MEAN, Maps, as_rgb

_AFTER_POOL3, _AFTER_CONV4_3, _AFTER_POOL4 = 17, 23, 24


class TorchVgg16:
    def __init__(self, tensors: dict[str, Floats], device: str, dtype: torch.dtype) -> None:
        self.description = f"PyTorch {str(dtype).removeprefix('torch.')} on {device}"
        self.batch = 64
        self._device, self._dtype = device, dtype
        layers = make_layers(cfgs["D"])
        layers.load_state_dict(
            {name.removeprefix("features."): torch.tensor(value) for name, value in tensors.items()}
        )
        self._layers = layers.eval().to(device, dtype, memory_format=torch.channels_last)
        self._axes = {name: torch.tensor(a, device=device) for name, a in cells.axes().items()}

    def __call__(self, pictures: Sequence[Picture]) -> Maps:
        with torch.inference_mode():
            pool3 = self._layers[:_AFTER_POOL3](normalised(pictures, self._device, self._dtype))
            conv4_3 = self._layers[_AFTER_POOL3:_AFTER_CONV4_3](pool3)
            pool4 = self._layers[_AFTER_CONV4_3:_AFTER_POOL4](conv4_3)
            pool5 = self._layers[_AFTER_POOL4:](pool4)
            fine = self._axes["offset"]
            for name, layer in ("pool3", pool3), ("conv4_3", conv4_3):
                maps = layer.permute(0, 2, 3, 1).float()
                shares = maps / (maps.sum(dim=3, keepdim=True) + cells.LEAST_SUM)
                fine = fine + shares.sqrt() @ self._axes[name]
            pools = (pool.permute(0, 2, 3, 1) for pool in (pool4, pool5))
            return Maps(*(output.cpu().float().numpy() for output in (*pools, fine)))


def normalised(pictures: Sequence[Picture], device: str, dtype: torch.dtype) -> torch.Tensor:
    """Send pictures to the device as bytes, and normalise them: (images, 3, height, width)."""
    batch = torch.from_numpy(np.stack([as_rgb(picture) for picture in pictures])).to(device)
    mean, deviation = (torch.tensor(v, device=device) for v in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return ((batch - mean) / deviation).to(dtype).permute(0, 3, 1, 2)
