"""`spanscore gate` beside batched scipy.stats.bootstrap, as whole processes on the same tables.

python bench/gate_speed.py
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

METRICS = [f"recall@{k}" for k in range(1, 11)]
SCIPY = """
import sys, numpy as np
from scipy.stats import bootstrap
before, after = (np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:] for path in sys.argv[1:])
for column in (after - before).T:
    print(bootstrap([column], np.mean, n_resamples=10_000, batch=100, method="percentile"))
"""


def write_runs(folder, cases, continuous):
    """The candidate is worse, so that the gate has to run its family-wise test too."""
    rng = np.random.default_rng(0)
    before = rng.beta(5, 2, (cases, len(METRICS)))
    after = (before + rng.normal(-0.05, 0.2, before.shape)).clip(0, 1)
    for name, scores in (("before", before), ("after", after)):
        np.savetxt(
            folder / f"{name}.csv",
            np.column_stack([np.arange(cases), scores if continuous else (scores * 2).round() / 2]),
            fmt=["%d"] + ["%.6g"] * len(METRICS),
            delimiter=",",
            header=",".join(["id", *METRICS]),
            comments="",
        )


def cpu_seconds(folder, *arguments, expect=0):
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != expect or "Traceback" in done.stderr:
        sys.exit(done.stderr)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime


def main():
    print("| Cases | Scores | `gate` on tables | on results files | scipy | Times as fast |")
    print("|---" * 6 + "|")
    for cases in (10_000, 100_000):
        for kind in ("discrete", "continuous"):
            with TemporaryDirectory() as name:
                folder = Path(name)
                write_runs(folder, cases, kind == "continuous")
                cpu_seconds(folder, "-m", "spanscore", "score", "before.csv", "after.csv")
                tables, stored = (
                    cpu_seconds(folder, "-m", "spanscore", "gate", new, "--baseline", old, expect=1)
                    for new, old in (
                        ("after.csv", "before.csv"),
                        ("results-after.json", "results-before.json"),
                    )
                )
                against = "not run | -"
                if cases == 10_000:
                    peer = cpu_seconds(folder, "-c", SCIPY, "before.csv", "after.csv")
                    against = f"{peer:.1f} s | {peer / tables:.1f}"
                print(f"| {cases:,} | {kind} | {tables:.2f} s | {stored:.2f} s | {against} |")


if __name__ == "__main__":
    main()
