import os
import threading
import time
from functools import partial

import pandas as pd
import psutil
import pytest

from plaque_core import ultrasound
from plaque_core.errors import Cancelled, PlaqueError
from plaque_core.parallel import Workers
from plaque_core.ultrasound.phantom import write_sample


def test_tasks_start_in_the_order_given():
    started = []

    Workers(1).map("", [partial(started.append, number) for number in range(120)])

    assert started == list(range(120))


def test_many_tasks_go_to_other_processes_and_a_few_stay():
    assert set(Workers(2).map_apart("", [os.getpid] * 10)) == {os.getpid()}

    others = set(Workers(2).map_apart("", [os.getpid] * 100))

    assert os.getpid() not in others
    assert not any(map(psutil.pid_exists, others))


def test_an_error_in_another_process_arrives_whole():
    def fail():
        raise PlaqueError("Spoilt.", "damaged")

    with pytest.raises(PlaqueError, match="^Spoilt.$") as caught:
        Workers(2).map_apart("", [fail] * 100)

    assert caught.value.status == "damaged"


def test_an_interruption_ends_the_processes_at_once(tmp_path):
    def linger():
        (tmp_path / str(os.getpid())).touch()
        time.sleep(3)
        (tmp_path / "finished").touch()

    def stop(*_):
        if any(tmp_path.iterdir()):
            raise Cancelled

    with pytest.raises(Cancelled):
        Workers(2, stop).map_apart("", [linger] * 100)

    assert not any(file.name == "finished" or psutil.pid_exists(int(file.name)) for file in tmp_path.iterdir())


def test_processes_measure_what_one_thread_does(tmp_path):
    table, settings = write_sample(tmp_path / "scans", 80), ultrasound.DEFAULT.replace(features=["first_order"])

    runs = [ultrasound.measure(table, tmp_path / str(count), settings, Workers(count)) for count in (1, 2)]

    pd.testing.assert_frame_equal(*(pd.read_csv(run.folder / "measurements.csv") for run in runs), check_exact=True)


def test_jobs_overlap_and_keep_their_order():
    both = threading.Barrier(2, timeout=20)

    def job(number, workers):
        both.wait()
        return sum(workers.map("", [partial(abs, -number)] * 3))

    assert Workers(2).side_by_side("", [partial(job, number) for number in range(6)]) == [0, 3, 6, 9, 12, 15]


def test_no_job_goes_on_after_an_interruption():
    running = []

    def job(workers):
        running.append(1)
        try:
            while True:
                workers.map("", [partial(time.sleep, 0.05)])
        finally:
            running.pop()

    def stop(*_):
        if running:
            raise Cancelled

    with pytest.raises(Cancelled):
        Workers(2, stop).side_by_side("", [job] * 5)

    assert not running


def test_many_jobs_that_may_run_apart_do_so_in_order():
    jobs = [lambda workers, n=n: (n, os.getpid()) for n in range(80)]

    numbers, processes = zip(*Workers(2, scheduler="unused").side_by_side("", jobs, apart=True), strict=True)

    assert numbers == tuple(range(80)) and os.getpid() not in processes
