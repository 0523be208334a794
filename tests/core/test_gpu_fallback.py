"""What happens when a GPU fails. The processor stands in for it, so CUDA itself is not run."""

import numpy as np
import pytest
import torch

from cbir_core.features import dinov2, extras, gpu, vgg16
from cbir_core.features.network import Compute
from cbir_core.features.vgg16_openvino import OpenVinoVgg16, Precision
from cbir_core.methods import Vgg16Dinov2
from orthanc_cbir.engine.workers import encoding

FULL = torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation")


class Model:
    def __init__(self, description, run=len):
        self.description, self.batch, self.run, self.error = description, 64, run, None

    def __call__(self, pictures):
        if self.error:
            raise self.error
        return self.run(pictures)


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    monkeypatch.setattr(gpu, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu, "failure", None)
    monkeypatch.setattr(encoding, "_loaded", [])


def load(on_gpu, runtime="auto", right=True):
    return gpu.load_preferring_gpu(
        runtime, lambda: on_gpu, lambda: Model("CPU"), lambda model: model([0]) and right
    )


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (FULL, "CUDA out of memory."),
        (RuntimeError("no kernel image is available"), "no kernel image is available"),
        (OSError("libcudnn.so.9: cannot open"), "libcudnn.so.9: cannot open"),
        (AssertionError(), "AssertionError"),
        (None, "it gives wrong features here"),
    ],
)
def test_a_gpu_that_fails_at_the_start_gives_way_to_the_processor(error, cause):
    on_gpu = Model("GPU")
    on_gpu.error = error
    assert load(on_gpu, right=False).description == f"CPU (CUDA cannot be used: {cause})"


def test_a_gpu_is_used_only_if_the_setting_allows_it_and_the_extra_is_there(monkeypatch):
    runtimes = ("auto", "cuda", "int8", "float32")
    assert [load(Model("GPU"), r).description for r in runtimes] == ["GPU", "GPU", "CPU", "CPU"]
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert load(Model("GPU")).description.startswith("CPU (CUDA cannot be used: the extra `gpu`")
    with pytest.raises(extras.MissingExtra, match=r"\.\[dinov2\]"):
        Vgg16Dinov2().encoder(Compute())


def test_a_gpu_that_fills_up_while_indexing_loses_no_picture(weights, monkeypatch):
    on_gpu, real = {}, dinov2.Dinov2

    def stand_in(name, model):
        return on_gpu.setdefault(name, Model("GPU", model))

    def dinov2_on(tensors, device, _):
        model = real(tensors, "cpu", torch.float32)
        return stand_in("dinov2", model) if device == "cuda" else model

    monkeypatch.setattr(dinov2, "Dinov2", dinov2_on)
    monkeypatch.setattr(
        vgg16, "_on_gpu", lambda t: stand_in("vgg16", OpenVinoVgg16(t, 1, Precision.FLOAT32))
    )
    method, pictures = Vgg16Dinov2(), vgg16.check_pictures()[:1]
    assert list(encoding.load(method, Compute())) == [encoding.RuntimeInfo("GPU and GPU", 64)]
    [(before, change)] = encoding.describe(pictures)
    assert change is None

    on_gpu["dinov2"].error = FULL
    [(after, change)] = encoding.describe(pictures)
    assert change.description.count("(CUDA cannot be used: CUDA out of memory.)") == 2
    assert change.batch == 4
    assert method.default_codec.similarity(after, before).diagonal().min() > 0.98
    [(later, change)] = encoding.describe(pictures)
    assert change is None and np.shape(later) == before.shape
