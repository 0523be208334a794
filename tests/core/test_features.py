import os
import platform
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from cbir_core.features import gpu, vgg16
from cbir_core.features.network import Compute
from cbir_core.features.vgg16_openvino import OpenVinoVgg16, Precision
from cbir_core.features.vgg16_torch import TorchVgg16
from cbir_core.features.weights import VGG16, WeightsError
from cbir_core.methods import Vgg16Fft
from cbir_core.methods.vgg16_fft import describe
from tests.scenes import MOTIFS, picture

PICTURES = [*(picture(motif, side=224) for motif in MOTIFS), vgg16.check_pictures()[1]]


@pytest.fixture(scope="module")
def reference(weights):
    return describe(PICTURES, TorchVgg16(weights, "cpu", torch.float32)(PICTURES))


@pytest.mark.parametrize(("runtime", "least"), [("float32", 0.999), ("int8", 0.98), ("auto", 0.98)])
def test_every_runtime_gives_the_features_of_torchvision(reference, runtime, least):
    method = Vgg16Fft()
    features = method.encoder(Compute(threads=2, runtime=runtime)).describe(PICTURES)
    assert method.default_codec.similarity(features, reference).diagonal().min() > least


def test_describing_on_each_core_gives_the_same_rows_even_after_an_error(weights):
    network = OpenVinoVgg16(weights, 2, Precision.INT8)
    with pytest.raises(ZeroDivisionError):
        network.describe_each(PICTURES[:1], lambda *_: 1 / 0)
    expected = np.vstack([describe([each], network([each])) for each in PICTURES])
    assert np.array_equal(network.describe_each(PICTURES, describe), expected)


def test_wrong_int8_sums_lead_to_float32_and_say_so(weights, monkeypatch):
    def saturating(tensors, threads, precision, factors=None):
        clipped = {name: value.clip(-0.02, 0.02) for name, value in tensors.items()}
        return OpenVinoVgg16(tensors if precision == "float32" else clipped, threads, precision)

    monkeypatch.setattr(vgg16, "OpenVinoVgg16", saturating)
    description = vgg16.load_vgg16(Compute(runtime="int8")).description
    assert (
        description
        == "OpenVINO float32 (the fastest that is accurate on this processor, of 3 tried)"
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="VNNI is an x86 matter")
def test_a_processor_without_vnni_gets_narrower_weights(weights):
    program = """
from cbir_core.features.vgg16 import Compute, load_vgg16
print(load_vgg16(Compute(threads=2, runtime="int8")).description)
"""
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    said = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert said.startswith("OpenVINO int8 with 7-bit weights (the fastest that is accurate")


def test_factors_are_the_same_each_time_and_a_damaged_cache_does_no_harm(
    weights, tmp_path, monkeypatch
):
    def load():
        return vgg16.load_vgg16(Compute(threads=2), may_factor=True)

    monkeypatch.setattr(gpu, "has_gpu", lambda: False)
    expected = load()(PICTURES)
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", tmp_path)
    (file := tmp_path / "orthanc-cbir" / "vgg16-factors-1.npz").parent.mkdir()
    file.write_bytes(b"PK\3\4 cut short")
    network = load()
    assert network.description.partition(" (")[0].endswith("factored")
    assert vgg16.agreement(network(PICTURES), expected) > 0.998

    np.savez(file, **{name: -part for name, part in np.load(file).items()})
    assert "factored" not in load().description and "tried" in load().description


@pytest.mark.skipif(gpu.has_gpu(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_leads_to_the_processor_and_says_so(weights):
    assert "CUDA cannot be used" in vgg16.load_vgg16(Compute(runtime="cuda")).description


def test_weights_come_from_a_folder_only_if_they_are_the_pinned_ones(weights, tmp_path):
    with pytest.raises(WeightsError, match="missing"):
        VGG16.load(tmp_path)
    file = tmp_path / "model.safetensors"
    file.write_bytes(b"half a download")
    with pytest.raises(WeightsError, match="cannot be read"):
        VGG16.load(tmp_path)
    save_file(weights | {"features.0.bias": np.zeros(64, np.float32)}, file)
    with pytest.raises(WeightsError, match="does not hold"):
        VGG16.load(tmp_path)
    save_file(weights, file)
    assert VGG16.load(tmp_path).keys() == weights.keys()


def test_loading_the_network_starts_no_telemetry_and_opens_no_connection(weights):
    program = """
import sys
outward = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in outward and print(event))
from cbir_core.features.network import Compute
from cbir_core.methods import Vgg16Fft
Vgg16Fft().encoder(Compute(runtime="int8"))
print([name for name, module in sys.modules.items() if module and "openvino_telemetry" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
