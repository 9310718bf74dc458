"""gate.toml, the only settings file."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import tomli
from msgspec import Meta, structs

from spanscore.config.attributes import AttributeNames
from spanscore.config.gate import GateSettings, ThresholdSetting
from spanscore.config.judge import Criterion, JudgeSettings
from spanscore.config.section import Section
from spanscore.errors import InputError, did_you_mean

DEFAULT_PATH = Path("gate.toml")

Money = Annotated[float, Meta(ge=0)]
S = TypeVar("S", bound=Section)


class Price(Section):
    """Money per million tokens."""

    input: Money
    output: Money
    cached_input: Money | None = None


class Config(Section):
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
    folder: Path = Path()  # where the file lies; not a key of it
