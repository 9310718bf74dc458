"""Reads commands from its input, runs each in a fork, and prints what it took.

It is a small process of its own, because a fork's peak memory starts at its parent's. Started with
`warm`, it imports all of spanscore first and calls it directly, on one core.
"""

import gc
import json
import os
import pkgutil
import sys
import time
from importlib import import_module

IS_WARM = "warm" in sys.argv


def import_spanscore() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command line sets it
    for module in pkgutil.walk_packages(import_module("spanscore").__path__, "spanscore."):
        if ".judge.local." not in module.name:
            import_module(module.name)
    for library in ("numpy.random", "scipy.special"):
        import_module(library)
    gc.freeze()


def become(folder: str, output: str, command: list[str], environment: dict[str, str]) -> None:
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(1, 2)
    if IS_WARM:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        sys.exit(import_module("spanscore.cli.app").main(command[1:]))
    os.execve(command[0], command, environment)


def main() -> None:
    if IS_WARM:
        import_spanscore()
    for line in sys.stdin:
        start = time.perf_counter()
        if not (child := os.fork()):
            become(*json.loads(line))
        _, status, usage = os.wait4(child, 0)
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        code = os.waitstatus_to_exitcode(status)
        print(json.dumps([code, wall, cpu, usage.ru_maxrss / 1024]), flush=True)


if __name__ == "__main__":
    main()
