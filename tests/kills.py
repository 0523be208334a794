"""Ends a migration, backup or restore abruptly at each of its steps in turn.

`python -m tests.kills ACTION FOLDER` acts on copies of FOLDER, and leaves each as FOLDER-STEP.
It is a program of its own, since a process with threads cannot fork safely.
"""

import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
from functools import partial
from pathlib import Path

from orthanc_cbir.cli.backup import backup
from orthanc_cbir.engine.records.backup import restore
from orthanc_cbir.engine.records.file import StoreFile

_KILLED = 9
_ACTIONS = {
    "migrate": lambda folder: StoreFile(folder / "data"),
    "backup": lambda folder: backup(folder / "backup", folder=folder / "data"),
    "restore": lambda folder: restore(folder / "backup", folder / "data"),
}


def killed(action, folder):
    """What each kill has left, in order. In the last, the action has run to its end."""
    command = [sys.executable, "-m", "tests.kills", action, folder]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1], timeout=120)
    return sorted(folder.parent.glob(f"{folder.name}-*"))


def _die_at(last, action):
    """Counts the statements of a migration, and else the lines that run."""
    steps, connect = itertools.count(), sqlite3.connect

    def step(*_):
        if next(steps) == last:
            os._exit(_KILLED)
        return step

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        if "mode=ro" not in str(arguments[0]):
            connection.execute("PRAGMA cache_size=1")  # so that half a transaction is on the disk
            connection.set_trace_callback(step)
        return connection

    if action == "migrate":
        sqlite3.connect = traced
    else:
        ours = ("/backup.py", "records/file.py")
        sys.settrace(lambda frame, *_: step if frame.f_code.co_filename.endswith(ours) else None)


def _main(action, folder):
    for last in itertools.count():
        act = partial(_ACTIONS[action], Path(shutil.copytree(folder, f"{folder}-{last:04}")))
        if not os.fork():
            _die_at(last, action)
            act()
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != _KILLED:
            sys.exit(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
