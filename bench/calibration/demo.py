"""The demo's judge against the demo's labels, from the committed cache."""

import spanscore
from bench.data import ROOT
from bench.markdown import table

STATISTICS = {
    "kappa": "Cohen's kappa",
    "kappa_quadratic": "Quadratic-weighted kappa",
    "exact_agreement": "Exact agreement",
    "bias": "Judge less label, on 1 to 5",
}


def tables():
    calibration = spanscore.calibrate(config=ROOT / "gate.toml", offline=True)
    found = calibration.metrics["answer_correctness"]
    cells = [
        "{:.2f} [{:.2f}, {:.2f}]".format(getattr(found, name), *found.intervals[name])
        for name in STATISTICS
    ]
    header = ["Cases that the judge decided", "Left to a rule", *STATISTICS.values()]
    yield table(header, [[found.n, found.by_rule, *cells]])
