import contextlib
import os

import huggingface_hub.constants
import pytest
from typer.testing import CliRunner

from cbir_core.features.weights import VGG16, WeightsError, fall_back_to_cache
from orthanc_cbir.cli import app
from tests.install.hub import hub_file, serving


@pytest.fixture(scope="module")
def content(weights):
    return hub_file(weights)


@pytest.fixture
def use_hub(tmp_path, monkeypatch, weights):
    """Starts a stand-in hub, for a process whose cache is empty."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", tmp_path / "hub")
    with contextlib.ExitStack() as stack:

        def use_hub(content, **options):
            hub = stack.enter_context(serving(content, **options))
            template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            return hub

        yield use_hub


@pytest.mark.parametrize("ranges", [True, False])
def test_only_the_used_part_is_downloaded_once_or_again_if_damaged(
    use_hub, content, weights, tmp_path, ranges
):
    hub = use_hub(content, ranges=ranges)
    assert VGG16.load(None).keys() == VGG16.load(None).keys() == weights.keys()
    assert hub.sizes == [VGG16.leading_bytes if ranges else len(content)]
    [file] = tmp_path.glob("hub/**/*.*/*")
    assert file.stat().st_size < 59e6
    file.write_bytes(b"cut short")
    assert VGG16.load(None).keys() == weights.keys() and len(hub.sizes) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[:9000] + b"wrong" + whole[9005:], "does not hold the weights"),
        (lambda whole: whole[:1_000_000], "cannot be downloaded"),
        (lambda _: b"<html>Log in to this proxy</html>", "cannot be downloaded"),
    ],
)
def test_a_wrong_download_is_refused_and_not_kept(use_hub, content, tmp_path, spoil, message):
    use_hub(spoil(content))
    with pytest.raises(WeightsError, match=message):
        VGG16.load(None)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_the_whole_file_that_the_first_release_cached_is_used(use_hub, content, weights, tmp_path):
    hub = use_hub(content)
    snapshot = tmp_path / "hub/models--timm--vgg16.tv_in1k/snapshots" / VGG16.revision
    snapshot.mkdir(parents=True)
    (tmp_path / "blob").write_bytes(content)
    (snapshot / "model.safetensors").symlink_to(tmp_path / "blob")
    assert VGG16.load(None).keys() == weights.keys() and not hub.sizes


def test_weights_mends_a_damaged_file_and_needs_no_download_for_a_good_one(
    tmp_path, weights, request
):
    def fetch(folder):
        return CliRunner().invoke(app, ["weights", str(folder)])

    file = tmp_path / VGG16.name / "model.safetensors"
    file.parent.mkdir()
    file.write_bytes(b"cut short")
    assert str(file) in fetch(tmp_path).output
    assert VGG16.load(tmp_path).keys() == weights.keys()

    request.getfixturevalue("use_hub")(b"")
    assert fetch(tmp_path).exit_code == 0
    failed = fetch(tmp_path / "other")
    assert failed.exit_code == 1
    assert failed.output.startswith("Error: The weights timm/vgg16.tv_in1k cannot be downloaded")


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
