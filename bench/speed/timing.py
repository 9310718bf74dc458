"""Running a command and measuring it. It needs Linux."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

# Peers must not phone home, and nobody should pay for compiling bytecode on every start.
QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DO_NOT_TRACK": "1",
    "ERROR_REPORTING": "0",
    "HF_HUB_OFFLINE": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "RAGAS_DO_NOT_TRACK": "true",
}
RUNS, ENOUGH_SECONDS = 3, 1.5  # A command is run again until either is reached.
SPANSCORE = (sys.executable, "-m", "spanscore")
SIDE_BY_SIDE = ("spanscore", "Beside", "Its time", "Ours ÷ its, wall", "Ours ÷ its, CPU")
STOPWATCH = Path(__file__).with_name("stopwatch.py")
# SPANSCORE_BENCH_SCALE=0.02 shrinks the large inputs, to try the benchmarks out.
SCALE = float(os.environ.get("SPANSCORE_BENCH_SCALE", 1))


@dataclass(frozen=True, order=True)
class Timing:
    wall: float
    cpu: float  # of the process and its workers
    megabytes: float  # peak resident memory of the largest process
    output: str


@dataclass(frozen=True)
class Job:
    """A command, and what shows that it did its work."""

    command: str  # the arguments of spanscore, or a Python program if it begins with "import"
    says: str = ""  # a part of its output
    codes: tuple[int, ...] = (0,)
    check: Callable[[Path], None] = lambda folder: None  # of the files that it leaves


def scaled(size: int, least: int = 60) -> int:
    return max(round(size * SCALE), least)


def timed(
    folder: Path, *command: object, codes: tuple[int, ...] = (0,), most: int = RUNS
) -> Timing:
    """The best of several runs, or of one where that already takes seconds."""
    return _best(lambda: _once(folder, list(map(str, command)), codes), most)


def spanscore(folder: Path, *arguments: object, codes: tuple[int, ...] = (0,)) -> Timing:
    return timed(folder, *SPANSCORE, *arguments, codes=codes)


def prepare(folder: Path, arguments: str) -> None:
    """Runs spanscore once, to make an input."""
    timed(folder, *SPANSCORE, *shlex.split(arguments), most=1)


def time_job(folder: Path, job: Job, *, warm: bool = False) -> Timing:
    """Times a job on fresh copies of its folder, and stops unless it did its work.

    A `warm` job runs on one core, in a process that has imported spanscore already.
    """
    if job.command.startswith("import"):
        command = [sys.executable, "-c", job.command]
    else:
        command = [*(["spanscore"] if warm else SPANSCORE), *shlex.split(job.command)]

    def once() -> Timing:
        with scratch() as copy:
            shutil.copytree(folder, copy, copy_function=_link_or_copy, dirs_exist_ok=True)
            timing = _once(copy, command, job.codes)
            if job.says not in timing.output:
                sys.exit(f"`{job.command}` did not say {job.says!r}:\n{timing.output[-2000:]}")
            job.check(copy)
            return timing

    return _best(once, RUNS)


def side_by_side(ours: Timing, other: str, theirs: Timing) -> tuple[str, ...]:
    """The cells under SIDE_BY_SIDE."""
    ratios = (f"{ratio:.3g}" for ratio in (ours.wall / theirs.wall, ours.cpu / theirs.cpu))
    return f"{ours.wall:.2f} s", other, f"{theirs.wall:.2f} s", *ratios


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory() as name:
        yield Path(name)


def _link_or_copy(source: str, target: str) -> None:
    """Traces are large, and no command changes them."""
    (os.link if Path(source).stem == "run" else shutil.copy)(source, target)


def _best(measure: Callable[[], Timing], most: int) -> Timing:
    timings: list[Timing] = []
    while len(timings) < most and sum(timing.wall for timing in timings) < ENOUGH_SECONDS:
        timings.append(measure())
    return min(timings)


def _once(folder: Path, command: list[str], codes: tuple[int, ...]) -> Timing:
    stopwatch = _stopwatch(warm=command[0] == "spanscore")
    with scratch() as elsewhere:
        output = elsewhere / "output"
        order = [str(folder.resolve()), str(output), command, os.environ | QUIET]
        print(json.dumps(order), file=stopwatch.stdin, flush=True)
        code, *measures = json.loads(stopwatch.stdout.readline())
        text = output.read_text(encoding="utf-8")
    if code not in codes or "Traceback" in text:
        sys.exit(f"{shlex.join(command)} ended with {code}:\n{text[-2000:]}")
    return Timing(*measures, text)


@cache
def _stopwatch(*, warm: bool) -> subprocess.Popen:
    """It ends with this process, which closes its input."""
    command = [sys.executable, "-P", STOPWATCH, *(["warm"] if warm else [])]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
