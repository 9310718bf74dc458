"""python -m bench.speed [PART...]

Prints the tables of docs/performance.md. The parts are "scaling" and the comparisons' names.
It needs about 5 GB of free space in the temporary folder.
"""

import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.speed.against_peers import COMPARISONS
from bench.speed.scaling import SIZES, time_commands


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def compare(comparisons) -> None:
    print_header("Work", "spanscore", "Beside", "Its time", "Ours ÷ its", "The same in CPU time")
    for comparison in comparisons:
        with TemporaryDirectory() as folder:
            for work, ours, peer, theirs in comparison(Path(folder)):
                ratios = (f"{ours.wall / theirs.wall:.3g}", f"{ours.cpu / theirs.cpu:.3g}")
                print_row(work, f"{ours.wall:.2f} s", peer, f"{theirs.wall:.2f} s", *ratios)


def scale() -> None:
    timings, megabytes = defaultdict(list), 0.0
    for cases in SIZES:
        with TemporaryDirectory() as folder:
            for name, timing in time_commands(Path(folder), cases):
                timings[name].append(timing)
            megabytes = Path(folder, "traces.jsonl").stat().st_size / 2**20
    print_header("Command", *(f"{size:,}" for size in SIZES), "Last ÷ middle", "Peak memory")
    for name, (*_, middle, last) in timings.items():
        seconds = (f"{timing.wall:.2f} s" for timing in timings[name])
        print_row(name, *seconds, f"{last.wall / middle.wall:.1f}", f"{last.megabytes:,.0f} MB")
    print(f"\nThe largest JSON input is {megabytes:,.0f} MB.")


if __name__ == "__main__":
    parts = sys.argv[1:]
    if chosen := [c for c in COMPARISONS if c.__name__ in parts or not parts]:
        compare(chosen)
    if "scaling" in parts or not parts:
        scale()
