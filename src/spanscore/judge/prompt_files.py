"""A question and its material as chat messages: the fixed text first, then the case as JSON."""

import json
import re
from pathlib import Path
from typing import Any

from spanscore._util.encoding import text_of
from spanscore._util.surrogates import encodable
from spanscore.errors import InputError, did_you_mean
from spanscore.judge.questions import Material, Question

BUILT_IN = Path(__file__).with_name("prompts")

# The first character of the control tokens of common chat templates, such as "<|im_end|>" and
# "[INST]". JSON's quoting keeps text in its field, but a server would still obey these.
_TEMPLATE_TOKEN = re.compile(
    r"<(?=[|｜]|/?(?:s|think|eos|bos|(?:start|end)_of_turn)>|</?SYS>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


def _read(path: Path) -> str:
    """A prompt file's text, which must not be empty."""
    try:
        text = text_of(path.read_bytes(), path).strip()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).", path) from error
    if "\0" in text:
        raise InputError("cannot be read as a prompt. Save it as UTF-8 text.", path)
    if not text:
        raise InputError("this prompt is empty. Write it, or remove the file.", path)
    return text


def load_prompts(overrides: Path | None) -> dict[str, str]:
    """Each prompt's text by name, the user's where their folder has a file of that name."""
    paths = {path.stem: path for path in BUILT_IN.glob("*.txt")}
    if overrides:
        own = sorted(overrides.glob("*.[tT][xX][tT]"))
        if not own:
            raise InputError(f"holds no prompts. Copy those to change from {BUILT_IN}.", overrides)
        for path in own:
            if path.stem not in paths:
                raise InputError(f"is no prompt's name. {did_you_mean(path.stem, paths)}", path)
            paths[path.stem] = path
    return {name: _read(path) for name, path in paths.items()}


def messages(
    question: Question[Any], material: Material, prompts: dict[str, str]
) -> list[dict[str, str]]:
    """The system and user messages of a call. They enter its cache key, byte for byte."""
    instructions = question.instructions or prompts[question.name]
    if material.history and "earlier_turns" not in instructions:
        instructions += f"\n\n{prompts['history']}"
    fields = _fields(material)
    if question.passages_last:
        fields["passages"] = fields.pop("passages")
    data = json.dumps(fields, ensure_ascii=False, default=str)
    data = _TEMPLATE_TOKEN.sub(lambda found: f"\\u{ord(found[0]):04x}", data)
    return [
        {"role": "system", "content": instructions},
        {"role": "user", "content": encodable(data)},
    ]


def _fields(material: Material) -> dict[str, Any]:
    """The material under the names that the prompts use for its parts."""
    turns = [_without_none(user=turn.query, assistant=turn.answer) for turn in material.history]
    calls = [
        _without_none(
            name=call.name, arguments=call.arguments, result=call.result, failed=call.failed
        )
        for call in material.tool_calls or ()
    ]
    cites = {number: ranks for number, ranks in enumerate(material.cites, 1) if ranks}
    return _without_none(
        earlier_turns=turns or None,
        passages=_numbered(material.passages),
        question=material.query,
        references=material.references,
        tool_calls=None if material.tool_calls is None else calls,
        answer=material.answer,
        sentences=_numbered(material.sentences),
        cites=cites or None,
    )


def _numbered(texts: tuple[str, ...] | None) -> dict[int, str] | None:
    return None if texts is None else dict(enumerate(texts, 1))


def _without_none(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
