"""Routes that make a backup and hand it out in pieces, since Orthanc holds each answer whole."""

import hashlib
import json
import logging
import os
import secrets
import tempfile
import threading
from contextlib import ExitStack, suppress
from typing import IO, Annotated

from fastapi import APIRouter, Path, Request, Response

from orthanc_cbir.engine.api.context import Since, TheCaller
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.errors import ApiError, unknown
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.records.backup import scratch_folder, write_backup
from orthanc_cbir.engine.records.file import STORE, StoreFile

logger = logging.getLogger(__name__)

PIECE_BYTES = 4 << 20
_KEPT_SECONDS = 3600
_BINARY = "application/octet-stream"

BackupId = Annotated[str, Path(alias="id", max_length=64)]


class Backup(Answer):
    ID: str
    Size: int
    """In bytes."""
    Sha256: str
    Records: int
    """Diagnoses, versions of reports and findings together."""


def routes(store: StoreFile, folder: DataFolder, archive: Archive) -> APIRouter:
    router = APIRouter(prefix="/cbir/admin/backup", tags=["Administration"])
    made: dict[str, IO[bytes]] = {}  # These have no name on the disk, so a kill leaves none.
    making = threading.Lock()
    with suppress(OSError), scratch_folder(folder.path):
        pass  # which clears away the copy that a kill has left

    @router.post("")
    def make_backup(caller: TheCaller, request: Request) -> Backup:
        """Copy all that cannot be made again, for a caller who may read every study."""
        store.require()
        with making, ExitStack() as on_failure:
            folder.require_room(2 * (folder.path / STORE).stat().st_size)
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder.path))
            with scratch_folder(folder.path) as scratch:
                records = write_backup(folder.path, file, scratch)
            if caller.is_filtered:
                _require_every_study(request, archive)
            on_failure.pop_all()
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        made[identifier := secrets.token_hex(16)] = file
        expiry = threading.Timer(_KEPT_SECONDS, discard_backup, [identifier])
        expiry.daemon = True
        expiry.start()
        logger.info("Backup %s", json.dumps({**caller.audited, "Records": records}))
        return Backup(ID=identifier, Size=file.tell(), Sha256=digest, Records=records)

    @router.get("/{id}", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
    def read_backup(identifier: BackupId, offset: Since = 0) -> Response:
        """The next 4 MiB from `offset` on, or what is left."""
        if not (file := made.get(identifier)):
            raise unknown("backup")
        return Response(os.pread(file.fileno(), PIECE_BYTES, offset), media_type=_BINARY)

    @router.delete("/{id}")
    def discard_backup(identifier: BackupId) -> dict[str, str]:
        """Free the server's copy, which otherwise goes after an hour."""
        if file := made.pop(identifier, None):
            file.close()
        return {}

    return router


def _require_every_study(request: Request, archive: Archive) -> None:
    for study in archive.all_studies().beginning_with(()):
        # A new one each time, since a caller remembers every study that it has read.
        caller = Caller(archive.nodes, request.headers["Cbir-Caller"])
        if not caller.study(study) and archive.study(study):
            raise ApiError(
                403,
                "Forbidden",
                "A backup holds every patient's records, so it is for an administrator who may "
                "read every study. Or run `orthanc-cbir backup --from` on the engine's machine.",
            )
