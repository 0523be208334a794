import os

import pytest
from typer.testing import CliRunner

from cbir_core.features.weights import VGG16, Weights, WeightsError, fall_back_to_cache
from orthanc_cbir.cli import app


def test_weights_mends_a_damaged_file_and_needs_no_download_for_a_good_one(
    tmp_path, weights, monkeypatch
):
    def offline(_):
        raise WeightsError("There is no internet")

    def fetch(folder):
        return CliRunner().invoke(app, ["weights", str(folder)])

    file = tmp_path / VGG16.name / "model.safetensors"
    file.parent.mkdir()
    file.write_bytes(b"cut short")
    assert str(file) in fetch(tmp_path).output
    assert VGG16.load(tmp_path).keys() == weights.keys()

    monkeypatch.setattr(Weights, "_download", offline)
    assert fetch(tmp_path).exit_code == 0
    failed = fetch(tmp_path / "other")
    assert (failed.exit_code, failed.output) == (1, "Error: There is no internet\n")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HOME": "{writable}"}, None),
        ({"HOME": os.devnull}, "fallback"),
        ({"HOME": os.devnull, "XDG_CACHE_HOME": "{writable}/new"}, None),
        ({"HOME": os.devnull, "HF_HUB_CACHE": "/chosen"}, None),
        ({"HOME": os.devnull, "HF_HOME": "/chosen"}, "/chosen"),
    ],
)
def test_the_cache_moves_only_if_none_is_chosen_or_usable(
    tmp_path, monkeypatch, variables, expected
):
    environment = {name: value.format(writable=tmp_path) for name, value in variables.items()}
    monkeypatch.setattr(os, "environ", environment)
    fall_back_to_cache("fallback")
    assert environment.get("HF_HOME") == expected
