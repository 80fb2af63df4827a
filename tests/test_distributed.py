import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from planted import contents, table, two_textures, write

from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.parallel import Workers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two worker processes on this machine: (address, workers, client)."""
    folder = tmp_path_factory.mktemp("cluster")
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "s.json",
    ]
    commands = [["scheduler", "--port", "0", *local]] + [["worker", "--nthreads", "1", "--no-nanny", *local]] * 2
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *command], cwd=folder) for command in commands]
    try:
        with Client(scheduler_file=str(folder / "s.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield json.loads((folder / "s.json").read_text())["address"], processes[1:], client
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_distant_workers_give_the_local_results_even_if_one_is_killed(cluster, artery_file, tmp_path, monkeypatch):
    (address, processes, client), killed = cluster, []
    monkeypatch.chdir(tmp_path)
    inputs = [artery_file, write(tmp_path / "b.tif", two_textures(3)).name]  # relative, and the workers are elsewhere
    expected = contents(histology.run(inputs, "local").folder)

    victim = next(worker for worker, pid in client.run(os.getpid).items() if pid == processes[0].pid)

    def executed():
        return client.run(lambda dask_worker: dask_worker.state.executed_count).values()

    def kill_midway(step, done, total):
        """Freeze one worker, and kill it once it holds tasks."""
        if "Measuring" in step and not killed:
            holding = client.processing()[victim]
            processes[0].send_signal(signal.SIGKILL if holding else signal.SIGSTOP)
            killed.extend(holding)

    assert contents(histology.run(inputs, "whole", workers=Workers(scheduler=address)).folder) == expected
    assert min(executed()) > 0
    assert contents(histology.run(inputs, "maimed", workers=Workers(2, kill_midway, address)).folder) == expected
    assert processes[0].wait(10) == -signal.SIGKILL

    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with pytest.raises(PlaqueError, match="lack of memory"):
        Workers(scheduler=address).map("Dying", [partial(os._exit, 1)])


@pytest.mark.skipif(sys.platform == "win32", reason="stands shell scripts in for SLURM")
def test_the_slurm_example_runs_its_jobs(tmp_path):
    """Here `sbatch` runs the job's script on this machine, and the job's number is that of its process."""
    pytest.importorskip("dask_jobqueue")
    slurm = {"sbatch": 'sh -c "$(cat "$1")" >job.log 2>&1 & echo "Submitted batch job $!"', "scancel": "true"}
    for name, script in slurm.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    local = {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}",
    }
    example, slide = Path(__file__).parents[1] / "examples/slurm.py", write(tmp_path / "a.tif", two_textures(2))

    command = [sys.executable, example, slide, "out", "1", "1"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | local, check=True, timeout=200)

    assert table(tmp_path / "out/composition.csv").percent.tolist() == [75, 25]
    assert "Start worker at" in (tmp_path / "job.log").read_text()


def near(port=0):
    """A scheduler and one worker with two threads, in this process."""
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "scheduler_port": port}
    return LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local)


RELEASED, ENDED = threading.Event(), threading.Event()


def stuck():
    RELEASED.wait(10)
    ENDED.set()


def fail():
    raise PlaqueError("a.svs is damaged.", "damaged")


def test_a_failure_is_raised_without_waiting_for_other_tasks():
    with near() as cluster:
        with pytest.raises(PlaqueError, match=r"a\.svs") as caught:
            Workers(scheduler=cluster.scheduler_address).map("", [stuck, fail])
        waited = ENDED.is_set()
        RELEASED.set()

    assert caught.value.status == "damaged" and not waited


def test_waiting_leaves_dasks_default_alone_for_the_viewers_arrays():
    with near() as cluster:
        tasks = [lambda: time.sleep(0.15) or dask.config.get("scheduler", None)] * 4
        assert Workers(scheduler=cluster.scheduler_address).map("", tasks) == [None] * 4


def test_a_scheduler_that_stops_is_named_and_its_successor_is_used():
    def stop(step, done, total):
        if done:
            first.close()

    with near() as first:
        address, port = first.scheduler_address, first.scheduler.port
        with pytest.raises(PlaqueError, match=f"{address} dropped the work"):
            Workers(1, stop, address).map("", [int] + [partial(time.sleep, 0.1)] * 50)

    with near(port):
        assert Workers(scheduler=address).map("", [int]) == [0]
