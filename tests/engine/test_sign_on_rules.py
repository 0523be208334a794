"""Who gets past the authorization plugin into our routes, by what Orthanc says of them."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.node import ArchiveDown


def identify(needs, status, answer=None):
    response = SimpleNamespace(status=status, read=lambda: json.dumps(answer))
    node = SimpleNamespace(request=lambda *_: nullcontext(response))
    described = {"Node": [], "User": None, "Headers": {}, "Query": "", "Needs": needs}
    caller = Caller(SimpleNamespace(at=lambda: node, uids=None), json.dumps(described))
    try:
        caller.identify()
    except ApiError as error:
        return error.code
    return caller.user


@pytest.mark.parametrize(
    ("needs", "name", "permissions", "outcome"),
    [
        (["all", "view"], "Ada", ["view"], "Ada"),
        (["all", "view"], "Ada", ["upload"], "Forbidden"),
        (["all", "view"], "Anonymous", [], "SignedOut"),
        (["all", "view"], "Anonymous", ["view"], None),  # a site that is open to all
        ([], "Ada", [], "Ada"),
        ([], "Anonymous", [], "SignedOut"),
    ],
)
def test_the_profile_decides(needs, name, permissions, outcome):
    assert identify(needs, 200, {"name": name, "permissions": permissions}) == outcome


def test_without_profiles_a_token_must_open_more_than_a_study():
    assert identify(None, 200, {}) is None
    assert identify(None, 403) == "SignedOut"


@pytest.mark.parametrize("status", [200, 403, 404, 500])
def test_a_missing_profile_is_an_error(status):
    with pytest.raises(ArchiveDown, match="authorization service"):
        identify(["view"], status)
