"""Work that is shared between processes gives what one process would."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import sample, write_rows

import spanscore
from spanscore._util import parallel
from spanscore.errors import InputError, SpanscoreError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares work")


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 3)


def zeros(size):
    return os.getpid(), bytes(size)


def check(line):
    if line >= 5:
        raise InputError("is broken.", "run.jsonl", line)


def die(item):
    os.kill(os.getpid(), signal.SIGKILL)


def test_results_keep_their_order_whatever_their_size():
    sizes = [3 << 20 if n % 7 == 0 else n for n in range(40)]
    done = list(parallel.parallel_map(zeros, sizes))
    assert [len(content) for _, content in done] == sizes
    for process, _ in done:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_the_first_fault_is_the_one_raised():
    with pytest.raises(InputError, match="line 5"):
        list(parallel.parallel_map(check, range(30)))


def test_a_killed_worker_is_an_error_and_no_hang():
    with pytest.raises(SpanscoreError, match="worker process was killed"):
        list(parallel.parallel_map(die, range(20)))


def test_workers_end_when_their_parent_is_killed():
    code = """
import os, time
from spanscore._util import parallel
def work(item):
    print(os.getpid(), flush=True)
    time.sleep(60)
parallel.usable_cores = lambda: 2
list(parallel.parallel_map(work, range(2)))
"""
    parent = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
    assert parent.stdout.readline()
    parent.kill()
    parent.communicate(timeout=20)  # The pipe closes only when the workers have gone too.


def test_a_large_run_scores_as_it_does_on_one_core(tmp_path, monkeypatch):
    rows = [
        sample(f"q{n}", answer=f"It is {n % 7}." if n % 5 else "I don't know.") for n in range(1100)
    ]
    path = write_rows(tmp_path / "run.jsonl", rows)
    shared = spanscore.score(path).rows()
    monkeypatch.setattr(parallel, "usable_cores", lambda: 1)
    assert len(shared) == 1100
    assert shared == spanscore.score(path).rows()


def test_ctrl_c_during_a_fork_is_neither_lost_nor_a_hang():
    code = """
import os, signal, time
from spanscore._util import parallel
signal.signal(signal.SIGINT, signal.default_int_handler)
os.register_at_fork(after_in_parent=lambda: os.kill(os.getpid(), signal.SIGINT))
parallel.usable_cores = lambda: 2
try:
    list(parallel.parallel_map(lambda item: time.sleep(0.01), range(10_000)))
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=30)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
