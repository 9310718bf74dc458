"""The [gate] and [thresholds] tables."""

from spanscore.config.section import Section
from spanscore.results import Better


class GateSettings(Section):
    alpha: float = 0.05
    max_unscored: float = 0.05
    familywise: bool = True


class Threshold(Section):
    drop: float | str | None = None
    floor: float | None = None
    ceiling: float | None = None
    max_new_failures: int | None = None
    better: Better | None = None


ThresholdSetting = bool | float | str | Threshold
