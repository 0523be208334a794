"""An index is never replaced only because its method's extra is not installed."""

import pytest

from cbir_core.features import extras
from cbir_core.methods import method_named
from orthanc_cbir.engine.indexing.missing_extra import method_to_keep
from orthanc_cbir.engine.settings import Settings

DINOV2, DEFAULT = "vgg16-dinov2", "vgg16-fft"


@pytest.mark.parametrize(
    ("named", "stored", "is_kept"),
    [
        (DINOV2, [DINOV2], True),
        (DINOV2, [DEFAULT, DINOV2], True),
        (DINOV2, [DINOV2, DEFAULT], True),
        (DINOV2, [DEFAULT], False),
        (DINOV2, [], False),
        (None, [DINOV2], True),
        (None, ["fisher-pq", DINOV2], True),
        (None, [DINOV2, DEFAULT], False),
        (None, ["fisher-pq"], False),
        (DEFAULT, [DINOV2], False),
        ("fisher-pq", [DINOV2], False),
    ],
)
def test_an_index_is_kept_unless_another_method_was_chosen(monkeypatch, named, stored, is_kept):
    settings = Settings(Method=named) if named else Settings()
    methods = list(map(method_named, stored))
    assert method_to_keep(settings, methods) is None
    monkeypatch.setattr(extras, "is_installed", lambda _: False)
    kept = method_to_keep(settings, methods)
    assert (kept and kept.name) == (DINOV2 if is_kept else None)
