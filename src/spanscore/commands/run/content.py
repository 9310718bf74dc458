"""The switches by which instrumentations record text, and a user's decision to keep it out."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from spanscore._util.encoding import decode, plain_lines
from spanscore.errors import InputError

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_HIDDEN_BY_OPENINFERENCE = (
    "INPUTS",
    "INPUT_MESSAGES",
    "INPUT_TEXT",
    "PROMPTS",
    "RETRIEVAL_DOCUMENTS",
    "OUTPUTS",
    "OUTPUT_MESSAGES",
    "OUTPUT_TEXT",
    "CHOICES",
)
# Each table gives a variable the value under which text is recorded. These libraries record none
# until they are told to, so `run` tells them.
_OFF_BY_DEFAULT = {
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content",
    "ENABLE_SENSITIVE_DATA": "true",  # Microsoft Agent Framework
    "HAYSTACK_CONTENT_TRACING_ENABLED": "true",
    "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE": "true",
}
# These record it unless they are told not to. `run` leaves them unset, so that an opt-out which it
# cannot see, such as one that the pipeline loads from a file of its own, still stands.
_ON_BY_DEFAULT = {
    "OTEL_SDK_DISABLED": "false",
    "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "true",
    "ENABLE_INSTRUMENTATION": "true",  # Microsoft Agent Framework
    "LANGCHAIN_HIDE_INPUTS": "false",
    "LANGCHAIN_HIDE_OUTPUTS": "false",
    "LANGSMITH_HIDE_INPUTS": "false",
    "LANGSMITH_HIDE_OUTPUTS": "false",
    "TRACELOOP_TRACE_CONTENT": "true",
    "TRACELOOP_TRACING_ENABLED": "true",
    **{f"OPENINFERENCE_HIDE_{what}": "false" for what in _HIDDEN_BY_OPENINFERENCE},
}
_SPELLINGS = {
    "true": ("true", "1", "yes", "on"),
    "false": ("false", "0", "no", "off"),
    "content": ("content",),
    "SPAN_ONLY": ("span_only", "span_and_event", "true", "1"),
}
_DOTENV_LINE = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?(\w*)""", re.M)


def content_switches(*, overrule: bool) -> dict[str, str]:
    """The variables that make instrumentations record text, other than `CAPTURE`.

    If the user has switched it off anywhere, this raises InputError, unless `overrule` is set:
    the switches act on every exporter in the pipeline, and not only on the one that sends to us.
    """
    opt_outs = _opt_outs(_dotenv() | dict(os.environ))
    if opt_outs and not overrule:
        places = [
            f"{name}={value}{'' if name in os.environ else ' (in .env)'}"
            for name, value in opt_outs.items()
        ]
        raise InputError(
            f"your settings keep text out of spans: {', '.join(places)}. Scoring needs the "
            "questions, passages and answers, so the command was not run. To allow them for this "
            "run, pass --capture-content; any other exporter in the pipeline then gets them too."
        )
    if not overrule:
        return dict(_OFF_BY_DEFAULT)
    # CrewAI also reads OTEL_SDK_DISABLED, as a refusal of the usage data that it sends its makers.
    return _OFF_BY_DEFAULT | _ON_BY_DEFAULT | {"CREWAI_DISABLE_TELEMETRY": "true"}


def _opt_outs(settings: Mapping[str, str]) -> dict[str, str]:
    """The switches that are set, and to something other than the value that records text."""
    switches = {CAPTURE: "SPAN_ONLY"} | _OFF_BY_DEFAULT | _ON_BY_DEFAULT
    found = {}
    for name, recording in switches.items():
        value = settings.get(name, "").strip()
        if value and value.lower() not in _SPELLINGS[recording]:
            found[name] = value
    return found


def _dotenv() -> dict[str, str]:
    """The one-word settings in the nearest .env, here or above, as dotenv libraries find it.

    The variables that `run` sets would win over them.
    """
    files = (folder / ".env" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((file for file in files if os.access(file, os.R_OK) and file.is_file()), None)
    if path is None:
        return {}
    return dict(_DOTENV_LINE.findall(plain_lines(decode(path.read_bytes()).text)))
