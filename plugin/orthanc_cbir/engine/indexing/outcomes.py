"""What can come of looking at one queued instance."""

from dataclasses import dataclass

from cbir_core.index import Described
from orthanc_cbir.engine.archive import Stored
from orthanc_cbir.engine.indexing.ledger import State


@dataclass(frozen=True)
class Gone:
    pass


@dataclass(frozen=True)
class Encoded:
    stored: Stored
    study: str
    described: Described


@dataclass(frozen=True)
class SetAside:
    """The same file would give the same result again."""

    stored: Stored
    study: str
    state: State
    reason: str


@dataclass(frozen=True)
class Stumbled:
    """Another try may go better."""

    stored: Stored
    study: str
    reason: str
    may_be_poison: bool
    """If so it is set aside after a few tries. If not, it is tried for as long as it takes."""


Outcome = Gone | Encoded | SetAside | Stumbled
