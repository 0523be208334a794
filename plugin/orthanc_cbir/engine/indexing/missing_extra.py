"""Keeps an index whose method lacks its extra: installing takes minutes, and rebuilding days."""

from collections.abc import Sequence

from cbir_core.features import extras
from cbir_core.methods import Method
from orthanc_cbir.engine.settings import Settings
from orthanc_cbir.engine.workers.encoder import EncoderUnavailable


def method_to_keep(settings: Settings, stored: Sequence[Method]) -> Method | None:
    """The method of a stored index that cannot run here, unless the site has chosen another.

    The default counts as chosen if the settings name it, or if an index has been begun with it.
    """
    names = {method.name for method in stored}
    is_chosen = "Method" in settings.model_fields_set or settings.Method in names
    kept = (method for method in stored if method.name == settings.Method or not is_chosen)
    return next((method for method in kept if extras.lacking_for(method.name)), None)


def require_extra(method: Method) -> None:
    """Raise, with what to install, if an index by this method can take no images."""
    if extra := extras.lacking_for(method.name):
        raise EncoderUnavailable(
            f"The index by {method.name} takes no new images, as {extras.how_to_install(extra)}, "
            f"and restart with Cbir.Method set to {method.name}. The index is kept, unless "
            "Cbir.Method names another method"
        )
