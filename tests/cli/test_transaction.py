"""A result is whole after a kill at any step, and after a failed write."""

import errno
import hashlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stored_results import OUTPUT_DIRECTORY, read_files, read_run_json

from mvps.cli.transaction import STAGING_DIRECTORY, begin_transaction, recover
from mvps.run import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")
FILE_EVENTS = {"open", "os.rename", "os.link", "os.symlink", "os.remove", "os.mkdir", "os.rmdir"}
OLD = {
    "poses.npz": "old",
    "a.trc": "old",
    "sub/a/b.json": "old",
    "frame_1.jpg": "old",
    "run.json": "old",
}
NEW = {"poses.npz": "new", "frame_2.jpg": "new", "other/c.json": "new", "run.json": "new"}
ARCHIVED = ["poses.npz", "a.trc", "sub/a/b.json", "run.json"]


def run_until_killed(function, step):
    """Call it in a child that gets SIGKILL before its ``step``-th file operation, if it has one."""
    if not (pid := os.fork()):
        steps = itertools.count()
        sys.addaudithook(
            lambda event, _: (
                event in FILE_EVENTS
                and next(steps) == step
                and os.kill(os.getpid(), signal.SIGKILL)
            )
        )
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def read_names(directory):
    return {n: (directory / n).read_text() for n in OLD | NEW if (directory / n).exists()}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("unsupported", [None, "symlink", "link"])
def test_kill_at_every_step_leaves_the_old_files_or_the_new(tmp_path, monkeypatch, unsupported):
    def commit():
        with begin_transaction(directory) as transaction:
            transaction.archive(ARCHIVED, "superseded/1")
            transaction.delete(["frame_1.jpg"])
            for name, text in NEW.items():
                transaction.write(name, text.encode())

    def refuse_link(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    if unsupported:
        monkeypatch.setattr(os, unsupported, refuse_link)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    directory, outcomes = tmp_path / "result", []
    for step in itertools.count():
        shutil.rmtree(directory, ignore_errors=True)
        for name, text in OLD.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        is_killed = run_until_killed(commit, step)
        assert unsupported or read_names(directory) in (OLD, NEW)
        recover(directory)
        outcomes.append(read_names(directory))
        archive = dict.fromkeys(ARCHIVED, "old") if outcomes[-1] == NEW else {}
        assert outcomes[-1] in (OLD, NEW) and read_names(directory / "superseded/1") == archive
        assert (directory / "sub").exists() == (outcomes[-1] == OLD)
        assert not any(path.is_symlink() or path.name[0] == "." for path in directory.rglob("*"))
        if not is_killed:
            break
    assert outcomes[0] == OLD and outcomes[-2] == NEW and step > 20


def test_command_continues_after_a_kill_at_every_rename(fake_pipeline, monkeypatch):
    """A copy of the directory before a rename is what a kill at that moment leaves."""

    def copy_and_replace(source, destination):
        if STAGING_DIRECTORY in str(source):
            snapshots.append(shutil.copytree(OUTPUT_DIRECTORY, f"{len(snapshots)}", symlinks=True))
        os.rename(source, destination)

    main(["walk", "--export", "csv"])
    fake_pipeline.x_position, snapshots, rates = 7, [], set()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_and_replace)
        assert main(["walk", "--fps", "50"]) == 0
    for snapshot in snapshots:
        files, record = read_files(snapshot), read_run_json(snapshot)
        del files["run.json"]
        assert {n: hashlib.sha256(data).hexdigest() for n, data in files.items()} == record["files"]
        rates.add(record["settings"]["fps"])
        assert main([snapshot, "--export", "csv"]) == 0
        is_new = read_run_json(snapshot)["settings"]["fps"] == 50
        assert (b",6.900000," in read_files(snapshot)["poses.csv"]) == is_new
    assert rates == {25, 50}


def test_next_export_removes_the_files_of_a_killed_one(fake_pipeline):
    main(["walk"])
    before = read_files()
    script = "import os, mvps.run; os.fsync = lambda _: os.kill(os.getpid(), 9); mvps.run.main()"
    process = subprocess.run([sys.executable, "-c", script, OUTPUT_DIRECTORY, "--export", "trc"])
    assert process.returncode == -9 and read_files() == before and list(Path().rglob("*.trc"))
    assert main([str(OUTPUT_DIRECTORY), "--export", "csv"]) == 0
    assert not list(Path().rglob("*.trc")) and not (OUTPUT_DIRECTORY / STAGING_DIRECTORY).exists()


@pytest.mark.parametrize(
    "arguments", ["walk", "results/walk --export csv", "results/walk --export video"]
)
def test_full_disk_leaves_the_earlier_result(fake_pipeline, capsys, arguments):
    import resource

    main(["walk", "--export", "csv,video"])
    before, limits = read_files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        status = main(arguments.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and read_files() == before
    assert "cannot be written: File too large" in capsys.readouterr().err
    assert not (OUTPUT_DIRECTORY / STAGING_DIRECTORY).exists()
