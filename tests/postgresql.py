"""A PostgreSQL server of a test's or benchmark's own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.pacs import free_ports


@contextlib.contextmanager
def postgresql_server():
    """The port and the process of a new server, which refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        shutil.chown(folder, user or os.geteuid())
        [port] = free_ports(1)

        def run(program, *words):
            command = [programs / program, "-D", "data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "-A", "trust", "-U", "orthanc")
        run("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            pid = Path(folder, "data", "postmaster.pid").read_text().split()[0]
            yield port, psutil.Process(int(pid))
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
