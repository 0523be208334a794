"""What can come of processing one queued instance."""

from dataclasses import dataclass

from cbir_core.index import EncodedInstance
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.orthanc.resources import Instance


@dataclass(frozen=True)
class Gone:
    pass


@dataclass(frozen=True)
class Encoded:
    stored: Instance
    study: str
    described: EncodedInstance


@dataclass(frozen=True)
class Rejected:
    """The instance is skipped or has failed, and another try would end the same way."""

    stored: Instance
    study: str
    state: State
    reason: str


@dataclass(frozen=True)
class RetryableFailure:
    """A failure after which another try may go better."""

    stored: Instance
    study: str
    reason: str
    may_crash_again: bool
    """If so it is given up after a few tries. If not, it is tried for as long as it takes."""


Outcome = Gone | Encoded | Rejected | RetryableFailure
