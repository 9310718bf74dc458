"""gate.toml, the only settings file."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, structs

from spanscore.config.attributes import AttributeNames
from spanscore.config.gate import GateSettings, ThresholdSetting
from spanscore.config.judge import Criterion, JudgeSettings
from spanscore.config.reading import read_settings
from spanscore.config.section import Section

DEFAULT_PATH = Path("gate.toml")

Money = Annotated[float, Meta(ge=0)]


class Price(Section, frozen=True):
    """Money per million tokens."""

    input: Money
    output: Money
    cached_input: Money | None = None


class Config(Section, frozen=True):
    gold: Path | None = None
    baseline: Path | None = None
    candidate: Path | None = None
    labels: Path | None = None
    metrics: tuple[str, ...] | None = None
    merge: bool = False
    sample: Annotated[int, Meta(ge=1)] | None = None
    refusal_phrases: tuple[str, ...] = ()
    attributes: AttributeNames = AttributeNames()
    prices: dict[str, Price] = {}
    judge: JudgeSettings | None = None
    criteria: dict[str, Criterion] = {}
    gate: GateSettings = GateSettings()
    thresholds: dict[str, ThresholdSetting] | None = None
    # These are not keys of the file.
    folder: Path = Path()  # where it lies
    only_named: bool = False  # --metrics was given, so a threshold adds no metric


def load_config(
    path: Path | None = None, *, judge: str | None = None, offline: bool = False, **flags: Any
) -> Config:
    """The settings in `path`, else in ./gate.toml if there is one, overridden by flags given."""
    config = Config()
    if path or DEFAULT_PATH.exists():
        path = path or DEFAULT_PATH
        config = structs.replace(read_settings(path, Config), folder=path.parent)
    if names := flags.get("metrics"):
        names = names.split(",") if isinstance(names, str) else names
        flags["metrics"] = tuple(filter(None, map(str.strip, names)))
        flags["only_named"] = True
    given = {name: value for name, value in flags.items() if value}
    if settings := config.judge or (judge and _default_judge(judge, config.folder)):
        given["judge"] = structs.replace(
            settings, model=judge or settings.model, offline=offline or settings.offline
        )
    return structs.replace(config, **given)


def _default_judge(model: str, folder: Path) -> JudgeSettings:
    settings = JudgeSettings(model=model)
    return structs.replace(settings, cache=folder / settings.cache)
