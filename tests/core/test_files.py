"""A write that fails leaves the old file whole."""

import os
import signal
import subprocess
import sys

import pytest

from cbir_core.files import write_atomically


def write_in_a_process(path, preparation="", **arguments):
    script = f"""
import os, pathlib, resource, signal, sys
from cbir_core.files import write_atomically
{preparation}
write_atomically(pathlib.Path(sys.argv[1]), "new" * 1000)"""
    command = [sys.executable, "-B", "-c", script, path]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **arguments)


@pytest.fixture
def old(tmp_path):
    (file := tmp_path / "backup").write_text("old")
    return file


def test_a_file_is_replaced_and_private(old):
    old.chmod(0o644)
    write_atomically(old, "né\r\n")
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == ("né\r\n".encode(), 0o600)
    write_atomically(old, b"shared", mode=0o644)
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"shared", 0o644)
    assert list(old.parent.iterdir()) == [old]


def test_a_write_without_room_leaves_the_old_file_and_nothing_else(old):
    done = write_in_a_process(old, "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert done.stderr.endswith(f"File too large: '{old}'\n")
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


def test_a_kill_leaves_the_old_file(old):
    done = write_in_a_process(old, "os.fsync = lambda _: signal.raise_signal(signal.SIGKILL)")
    assert (done.returncode, old.read_text()) == (-signal.SIGKILL, "old")
    assert {file.stat().st_mode & 0o777 for file in old.parent.glob(".*")} == {0o600}


@pytest.mark.parametrize("target", ["backup", "absent", "n" * 255])
def test_a_link_stays_and_its_target_is_written(old, target):
    (link := old.with_name("link")).symlink_to(target)
    write_atomically(link, "new")
    assert link.is_symlink() and old.with_name(target).read_text() == "new"


def test_standard_output_is_written_to_whatever_is_behind_it(old):
    assert write_in_a_process("/dev/stdout", stdout=subprocess.PIPE).stdout == "new" * 1000
    with old.open("a") as appended:
        write_in_a_process("/dev/stdout", stdout=appended, check=True)
    assert old.read_text() == "old" + "new" * 1000


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "new")
        assert reader.read() == b"new" and pipe.is_fifo()


def test_an_error_names_the_path_that_was_given(tmp_path):
    (loop := tmp_path / "loop").symlink_to("loop")
    for path in tmp_path / "absent" / "file", tmp_path, loop:
        with pytest.raises(OSError) as raised:
            write_atomically(path, "new")
        assert raised.value.filename == str(path)
