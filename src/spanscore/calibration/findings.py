"""What calibration finds. `calibrate --json` prints these as they are."""

from typing import Literal

from msgspec import Struct

MIN_LABELS = 30
FIT_KAPPA = 0.6  # where agreement is customarily called substantial

STATISTICS = {
    "kappa": "Cohen's kappa",
    "kappa_quadratic": "quadratic-weighted kappa",
    "kendall_tau_b": "Kendall's tau-b",
    "spearman_rho": "Spearman's rho",
    "exact_agreement": "exact agreement",
    "bias": "bias (judge - label)",
    "balanced_accuracy": "balanced accuracy",
    "precision": "precision",
    "recall": "recall",
    "auc": "area under the ROC curve",
}


class Mean(Struct):
    mean: float
    low: float
    high: float


class Correction(Struct):
    """A run's mean in three ways, all on the scale of the metric."""

    corrected: Mean
    judge_only: Mean
    labels_only: Mean
    labelled: int
    unlabelled: int
    worth: int  # the labels that would give as narrow an interval without the judge


class Disagreement(Struct):
    id: str
    judged: float
    label: float
    query: str | None
    answer: str | None
    reason: str  # the judge's


class LeftOut(Struct):
    line: int
    id: str
    reason: str


class Agreement(Struct, kw_only=True):
    """One metric against its labels, on the labels' scale. A statistic not given is None."""

    n: int
    needed: int = 0  # more labels, before any statistic is given
    scale: tuple[float, float] | None = None
    score_scale: tuple[float, float] | None = None  # the scores that stand for its two ends
    levels: list[float] = []
    kappa: float | None = None
    kappa_quadratic: float | None = None
    kendall_tau_b: float | None = None
    spearman_rho: float | None = None
    exact_agreement: float | None = None
    bias: float | None = None
    balanced_accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    auc: float | None = None
    intervals: dict[str, tuple[float, float]] = {}
    undefined: dict[str, str] = {}  # by statistic, why
    best_cut: float | None = None  # from this score up, a case counts as judged to pass
    kappa_held_out: float | None = None  # each case at the best cut of the others
    confusion: list[list[int]] = []  # a row for each label, a column for each judged level
    fitness: Literal["fit", "unproven", "unfit", "unknown"] = "unknown"
    habits: list[str] = []
    disagreements: list[Disagreement] = []  # the largest first
    correction: Correction | None = None
    not_corrected: str | None = None  # why
    labelled_by: list[str] = []
    left_out: list[LeftOut] = []

    @property
    def checked_kappa(self) -> float | None:
        """The kappa to quote and to check: never one that a cut was tuned for."""
        return self.kappa if self.best_cut is None else self.kappa_held_out


class Calibration(Struct, kw_only=True):
    run: str
    judge: str | None
    min_kappa: float | None = None
    metrics: dict[str, Agreement]

    @property
    def below_min_kappa(self) -> list[str]:
        kappas = {name: found.checked_kappa for name, found in self.metrics.items()}
        least = self.min_kappa
        return [m for m, k in kappas.items() if k is not None and least is not None and k < least]

    @property
    def exit_code(self) -> int:
        if self.below_min_kappa:
            return 1
        unchecked = self.min_kappa is not None and any(
            found.checked_kappa is None for found in self.metrics.values()
        )
        return 3 if unchecked or any(found.needed for found in self.metrics.values()) else 0

    def rows(self) -> list[dict[str, object]]:
        """A flat record for each metric and statistic, as `pandas.DataFrame` takes them."""
        return [
            {"run": self.run, "metric": metric, "n": found.n, "statistic": name}
            | {"value": getattr(found, name), "low": low, "high": high}
            for metric, found in self.metrics.items()
            for name, (low, high) in found.intervals.items()
        ]
