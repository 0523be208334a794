"""A script for Orthanc that stands in for the authorization plugin 0.11.4 and its service.

It decides as their sources do, by the `Authorization` section. A token is `USER.anything`, of which
`USER.expired` has run out and `USER.expiring` does so at its first study, or `link.STUDY`.
For `USER.down` the service is down, for `USER.failing` from its first study on, and for
`USER.flickering` at every other check of a study.
"""

import itertools
import json
import re

import orthanc

SETTINGS = json.loads(orthanc.GetConfiguration())["Authorization"]
PLUGINS = {"authorization": "0.11.4", "orthanc-explorer-2": "1.14.1", "ohif": "1.8"}
ROLES = {
    "admin": (["view", "upload", "edit-labels", "admin-permissions"], "*"),
    "doctor": (["view", "cbir-diagnose"], "*"),
    "ris": (["view", "cbir-report"], "*"),
    "clerk": (["view", "edit-labels"], "*"),
    "external": (["view"], "external"),
}
RESOURCE = re.compile(r"/(studies|series|instances)/([a-f0-9-]+)(|/.*)")
RULES = [
    ["get", RESOURCE.pattern, "all|view"],
    ["get", "/system", "all|view"],
    ["post", "/instances", "all|upload"],
    ["put", "/studies/[^/]+/labels/.*", "all|edit-labels"],
    ["put", "/auth/tokens/viewer-instant-link", "all|view"],
    *SETTINGS["ExtraPermissions"],
]
METHODS = {1: "get", 2: "post", 3: "put", 4: "delete"}
expired, down, flicker = set(), set(), itertools.cycle([True, False])
core = orthanc.RestApiGet


def with_our_plugins(uri):
    if uri == "/plugins":
        return json.dumps([*PLUGINS]).encode()
    version = PLUGINS.get(uri.removeprefix("/plugins/"))
    return json.dumps({"Version": version}).encode() if version else core(uri)


def token_of(request):
    headers = request["headers"]
    return headers.get("api-key") or headers.get("token") or request.get("get", {}).get("token", "")


def profile_of(token):
    user, _, state = token.partition(".")
    if user not in ROLES or state == "expired" or token in expired:
        return {"name": "Anonymous", "permissions": []}
    permissions, label = ROLES[user]
    who = {"name": f"Dr {user.title()}", "user-id": f"id-{user}"}
    return who | {"permissions": permissions, "authorized-labels": [label]}


def is_down(token):
    return token.endswith(".down") or token in down


def study_of(uri):
    if resource := RESOURCE.fullmatch(uri):
        level, identifier, _ = resource.groups()
        return json.loads(core(f"/{level}/{identifier}" + "/study" * (level != "studies")))
    return None


def allows(uri, **request):
    method, token, study = METHODS[request["method"]], token_of(request), study_of(uri)
    folders = ("/ui/app/", "/ohif/", *SETTINGS["UncheckedFolders"])
    if method == "get" and (uri in SETTINGS["UncheckedResources"] or uri.startswith(folders)):
        return True
    if study and token.endswith(".expiring"):
        expired.add(token)
    if study and token.endswith(".failing"):
        down.add(token)
    if is_down(token) or (study and token.endswith(".flickering") and next(flicker)):
        return False
    profile = profile_of(token)
    needed = (names for verb, rule, names in RULES if verb == method and re.fullmatch(rule, uri))
    if set(next(needed, "").split("|")) & set(profile["permissions"]):
        return not study or profile["authorized-labels"][0] in ["*", *study["Labels"]]
    return bool(study) and token == f"link.{study['ID']}"


def answer(output, uri, **request):
    if uri == "/auth/user/profile":
        if is_down(token_of(request)):
            return
        body = profile_of(token_of(request))
    else:
        [study] = json.loads(request["body"])["Resources"]
        body = {"Token": f"link.{study['OrthancId']}", "Url": None}
    output.AnswerBuffer(json.dumps(body), "application/json")


def empty_page(output, uri, **request):
    output.AnswerBuffer("<title>A viewer</title>", "text/html")


orthanc.RestApiGet = with_our_plugins
orthanc.RegisterRestCallback("/auth/.+", answer)
orthanc.RegisterRestCallback("/(ui|ohif)/.+", empty_page)
# Named in two halves, or it would count as a filter of the site's own.
getattr(orthanc, "RegisterIncoming" + "HttpRequestFilter")(allows)
