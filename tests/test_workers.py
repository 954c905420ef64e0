"""No task outlives the command that started it."""

import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Each task holds a lock for a minute. The lock is released when the task or its process ends.
SCRIPT = """
import pathlib, signal, sys, time, filelock
from mvps.runtime.command import run_command
from mvps.workers import run_tasks, workers

def hold_lock(path):
    with filelock.FileLock(path):
        pathlib.Path(path + ".started").touch()
        for _ in range(6000):
            time.sleep(0.01)

def run():
    directory, *scheduler = sys.argv[1:]
    with workers(1, *scheduler) if scheduler else workers(2):
        list(run_tasks([lambda n=n: hold_lock(f"{directory}/{n}") for n in range(2)]))

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(run_command(run))
"""


@pytest.fixture(scope="module")
def scheduler_address():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
@pytest.mark.parametrize("backend", ["processes", "dask"])
def test_tasks_end_with_their_parent(tmp_path, request, backend, signal_name):
    import filelock

    scheduler = [request.getfixturevalue("scheduler_address")] if backend == "dask" else []
    command = [sys.executable, "-c", SCRIPT, tmp_path, *scheduler]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        deadline = time.monotonic() + 120
        while len(list(tmp_path.glob("*.started"))) < 2:
            assert parent.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        parent.send_signal(getattr(signal, signal_name))
        for name in "01":
            with filelock.FileLock(tmp_path / name, timeout=20):
                pass
        errors = parent.communicate(timeout=30)[1]
    if signal_name == "SIGINT":
        assert (parent.returncode, errors) == (130, "mvps: interrupted\n")
