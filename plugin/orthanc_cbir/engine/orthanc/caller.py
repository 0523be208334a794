"""The archive as the caller of one request may see it."""

import copy
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote_plus

from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.orthanc.node import ArchiveDown, json_of
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.orthanc.resources import IDENTIFIER, Instance, Series, Study
from orthanc_cbir.engine.orthanc.uids import in_bulk

T = TypeVar("T")

_AHEAD = 48
"""About as many hits as a page of 20 looks at."""
_FORBIDDEN, _UNKNOWN = (401, 403), 404
"""The only statuses that answer a permission check with a no."""
# All else is passed on, since tokens can travel in any header or argument. Orthanc would take
# `x-http-method-override` or `_method` as an order to turn our check into a write.
_OWN_HEADERS = re.compile(
    r"accept|accept-encoding|content-(encoding|length|type)|if-(none-)?match|connection|expect"
    r"|keep-alive|range|te|transfer-encoding|upgrade|x-http-method-override"
)
_OWN_ARGUMENTS = re.compile(
    r"|_method|expand|full|short|simplify|requested-?tags|response-content|limit|since",
    re.IGNORECASE,
)
_PARENTS = {"studies": "ParentPatient", "series": "ParentStudy", "instances": "ParentSeries"}
_SENDABLE = re.compile(r"[!-9;-~]+:[^\0\r\n]*")


class Profile(NamedTuple):
    """A user, as the authorization plugin's service knows them."""

    name: str | None
    """None for one who is not signed in, such as the holder of a shared link."""
    id: str | None
    permissions: list[str]

    @classmethod
    def of(cls, answer: Any) -> "Profile":
        name, identifier = answer.get("name"), answer.get("user-id")
        is_anonymous = not identifier and name == "Anonymous"
        permissions = answer.get("permissions") or []
        return cls(None if is_anonymous else name or identifier, identifier, permissions)


class _NotFetched(Exception):
    pass


class Caller:
    """Reads Orthanc with the caller's own credentials. What is unknown or forbidden is None.

    A check that fails raises `ArchiveDown`, so that it never passes for a refusal.

    A filter judges a request by its address, so under one each resource is asked for at its own.
    Without one, resources are fetched by the quickest route, and many at a time.
    """

    def __init__(self, nodes: Nodes, description: str) -> None:
        """`description` is what the host says of the request."""
        described = json.loads(description)
        self.user: str | None = described["User"]
        self.is_filtered: bool = described.get("Filtered", True)
        """False if Orthanc lets whoever may call at all read every study."""
        self.must_identify: bool = described.get("Identify", False)
        """Whether the authorization plugin guards Orthanc, so that `identify` must be called."""
        self._needs: list[str] | None = described.get("Needs")
        """The permissions of which the route needs one. None where there are no profiles."""
        self.profile: Profile | None = None
        self.viewers: dict[str, str] = described.get("Viewers", {})
        """The page of each of Orthanc's own viewers that can be opened."""
        self.checks = 0
        self._node, self._uids = nodes.at(*described["Node"]), nodes.uids
        self._headers = {
            name: value.encode().decode("latin-1")  # goes out as the UTF-8 that came in
            for name, value in described["Headers"].items()
            if not _OWN_HEADERS.fullmatch(name)
        }
        # Leaving one out could turn a restricted caller into an unrestricted one.
        if not all(_SENDABLE.fullmatch(f"{name}:{value}") for name, value in self._headers.items()):
            raise ApiError(400, "BadRequest", "A header has characters that HTTP does not allow.")
        self._query = "&".join(
            argument
            for argument in described["Query"].split("&")
            if not _OWN_ARGUMENTS.fullmatch(unquote_plus(argument.partition("=")[0]))
        )
        self._seen: dict[tuple[str, str], Any] = {}
        self._fetched: dict[tuple[str, str], Any] = {}
        """The JSON of what was fetched ahead. None for what that did not give."""
        self._breaks_off = False

    def identify(self) -> None:
        """Asks the authorization plugin who is calling, and raises unless they may use our routes.

        The plugin itself lets a shared link into everything under its study.
        """
        if self._needs is None:  # without profiles, a link is what opens nothing but studies
            if self._get("/cbir/permissions")[0] != 200:
                raise _signed_out()
            return
        profile = self._profile()
        if not (set(self._needs) & set(profile.permissions) if self._needs else profile.name):
            if profile.name is None:
                raise _signed_out()
            needs = " or ".join(self._needs)
            raise ApiError(403, "Forbidden", f"This needs the permission {needs}.")
        self.profile, self.user = profile, self.user or profile.name

    @property
    def audited(self) -> dict[str, object]:
        """How the log names the caller. A profile's name need not be unique, so its ID is added."""
        identifier = self.profile and self.profile.id
        return {"User": self.user, **({"UserId": identifier} if identifier else {})}

    def afresh(self) -> "Caller":
        """Returns the same caller, with nothing remembered of what they may read."""
        again = copy.copy(self)
        again._seen, again._fetched = {}, {}
        return again

    def study(self, identifier: str) -> Study | None:
        return self._check("studies", identifier, Study.of)

    def series(self, identifier: str) -> Series | None:
        """The series, if its study may be read as well."""
        series = self._check("series", identifier, Series.of)
        return series if series and self.study(series.study) else None

    def instance(self, identifier: str) -> Instance | None:
        """The instance, if its series and study may be read as well."""
        if self._breaks_off and ("instances", identifier) not in self._fetched:
            raise _NotFetched(identifier)
        instance = self._check("instances", identifier, Instance.of)
        return instance if instance and self.series(instance.series) else None

    def members(self, series: Series) -> list[Instance]:
        """The instances of a series that may be read."""
        if not self.is_filtered:
            listed = self._read(f"/series/{series.id}/instances") or []
            self._fetched |= {("instances", each["ID"]): each for each in listed}
        return list(filter(None, map(self.instance, series.instances)))

    def expect(self, instances: Iterable[str]) -> None:
        """Fetch the next of these, unless the first is at hand. They are read only if need be."""
        coming = iter(() if self.is_filtered else instances)
        if (first := next(coming, None)) and ("instances", first) not in self._fetched:
            self.fetch([first, *islice(coming, _AHEAD - 1)])

    def fetch(self, instances: Iterable[str]) -> None:
        """Fetch instances that are about to be asked for, with their series and studies."""
        found = self._fetch("instances", instances)
        found = self._fetch("series", [each["ParentSeries"] for each in found])
        self._fetch("studies", [each["ParentStudy"] for each in found])

    def together(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Run tasks that change nothing, and fetch at once the first instance that each lacks.

        A task is broken off where it asks for that one, and is run again afterwards.
        """
        done: dict[int, T] = {}
        lacking: list[str] = []
        self._breaks_off = not self.is_filtered
        try:
            for place, task in enumerate(tasks):
                try:
                    done[place] = task()
                except _NotFetched as wanted:
                    lacking += wanted.args
        finally:
            self._breaks_off = False
        self.fetch(lacking)
        return [done[place] if place in done else task() for place, task in enumerate(tasks)]

    def require_study(self, identifier: str) -> Study:
        return _required(self.study(identifier), "study")

    def require_series(self, identifier: str) -> Series:
        return _required(self.series(identifier), "series")

    def require_instance(self, identifier: str) -> Instance:
        return _required(self.instance(identifier), "instance")

    def _check(self, level: str, identifier: str, parse: Callable[[Any], T]) -> T | None:
        if (level, identifier) not in self._seen and IDENTIFIER.fullmatch(identifier):
            self.checks += 1
            self._fetch(level, [identifier])
            found = self._fetched.get((level, identifier)) or self._read(f"/{level}/{identifier}")
            self._seen[level, identifier] = found and parse(found)
        return self._seen.get((level, identifier))

    def _fetch(self, level: str, identifiers: Iterable[str]) -> list[Any]:
        """Fetch those that are new. This never says no: what it misses is asked for by itself."""
        new = [each for each in dict.fromkeys(identifiers) if (level, each) not in self._fetched]
        if self.is_filtered or not new:
            return []
        found: dict[str, Any] = {}
        with suppress(ArchiveDown):
            if self._node.finds_by_uid:
                found = self._uids.find(new, self._post)
            elif len(new) > 1:
                found = in_bulk(new, self._post)
        # An identifier of another level is unknown at this one.
        found = {key: each for key, each in found.items() if _PARENTS[level] in each}
        self._fetched |= {(level, each): found.get(each) for each in new}
        return list(found.values())

    def _read(self, path: str) -> Any:
        status, answer = self._get(path)
        if status in _FORBIDDEN and self.must_identify:
            # The plugin also refuses while its service is down, and once a login has run out.
            # So a refusal counts only if it is repeated just after the login was confirmed.
            self.identify()
            status, answer = self._get(path)
        self._uids.note(answer)
        return answer

    def _profile(self) -> Profile:
        """Fetches the profile. While its service is down, the plugin sends no answer at all."""
        try:
            status, answer = self._get("/auth/user/profile")
        except ArchiveDown:
            status, answer = None, None
        if status != 200 or not isinstance(answer, dict):
            raise ArchiveDown(
                "Your permissions cannot be checked: /auth/user/profile gives no profile, so the "
                "authorization service may be down. Try again in a moment"
            )
        return Profile.of(answer)

    def _post(self, path: str, body: str) -> Any:
        return self._get(path, "POST", body)[1]

    def _get(self, path: str, method: str = "GET", body: str | None = None) -> tuple[int, Any]:
        """The status, which is 200 or a refusal, and the JSON of a 200."""
        path += f"?{self._query}" if self._query else ""
        with self._node.request(method, path, body, self._headers) as response:
            if response.status not in (200, *_FORBIDDEN, _UNKNOWN):
                raise ArchiveDown(
                    "A permission check failed: Orthanc answers with status "
                    f"{response.status}. Try again in a moment"
                )
            return response.status, json_of(response) if response.status == 200 else None


def _signed_out() -> ApiError:
    return ApiError(
        403, "SignedOut", "This needs a login. Yours has expired, or is a link to one study."
    )


def _required(resource: T | None, kind: str) -> T:
    if resource is None:
        raise unknown(kind)
    return resource
