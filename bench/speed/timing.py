"""Running a whole process and measuring it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

# Peers must not phone home, and nobody should pay for compiling bytecode on every start.
QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DO_NOT_TRACK": "1",
    "ERROR_REPORTING": "0",
    "HF_HUB_OFFLINE": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "RAGAS_DO_NOT_TRACK": "true",
}
ENOUGH_SECONDS = 3


@dataclass(frozen=True, order=True)
class Timing:
    wall: float
    cpu: float  # of the process and its workers
    megabytes: float  # peak resident memory of the largest process
    output: str


def timed(folder: Path, *command: object, codes: tuple[int, ...] = (0,), most: int = 7) -> Timing:
    """The best of several runs, or of one where that already takes seconds."""
    timings: list[Timing] = []
    while len(timings) < most and sum(timing.wall for timing in timings) < ENOUGH_SECONDS:
        timings.append(_once(folder, [str(word) for word in command], codes))
    return min(timings)


def spanscore(folder: Path, *arguments: object, codes: tuple[int, ...] = (0,)) -> Timing:
    return timed(folder, sys.executable, "-m", "spanscore", *arguments, codes=codes)


def python(folder: Path, code: str, *arguments: object) -> Timing:
    return timed(folder, sys.executable, "-c", code, *arguments)


def _once(folder: Path, command: list[str], codes: tuple[int, ...]) -> Timing:
    with TemporaryFile("w+", encoding="utf-8") as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | QUIET, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if child.returncode not in codes or "Traceback" in text:
        sys.exit(f"{' '.join(command)} ended with {child.returncode}:\n{text[-2000:]}")
    return Timing(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)
