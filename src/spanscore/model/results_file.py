"""Results as JSON: the same bytes for the same run, a line per case, each passage once."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Raw, Struct, structs

from spanscore._util.encoding import decode
from spanscore.errors import InputError, unless_withheld
from spanscore.model.case import Case, Document, ExpectedTool, GoldRow, ToolCall
from spanscore.model.gold_edits import field_hashes
from spanscore.model.outcome import Scored
from spanscore.model.results import FORMAT, CaseResult, Results

_OPENING = re.compile(r'\s*\[?\s*\{\s*"(format|run|metrics|cases|context_source)"\s*:')
_OPTIONAL = ("id_rule", "sample", "unfinished")  # written only where they are set
_EVIDENCE = b',\n   "evidence":{'
_encode = msgspec.json.Encoder().encode


class _Stored(Results, kw_only=True):
    format: int  # with no default
    passages: dict[str, str] = {}  # in the file, a document's `text` is its key here


class _Header(Struct):
    format: int
    cases: Raw


def encode_results(runs: Sequence[Results]) -> Iterator[bytes]:
    """The JSON of one run as an object, or of several as a list, in pieces to be streamed."""
    several = len(runs) > 1
    for position, results in enumerate(runs):
        if several:
            yield b",\n" if position else b"["
        yield from _encode_run(results)
    yield b"]\n" if several else b"\n"


def read_results(path: Path) -> list[Results] | None:
    """The runs in a results file, or None for any other kind of file."""
    content = decode(path.read_bytes()).text
    if not (opening := _OPENING.match(content)):
        return None
    try:
        stored = msgspec.json.decode(content, type=_Stored | list[_Stored])
        runs = stored if isinstance(stored, list) else [stored]
        _check_formats(runs, path)
        return list(map(_restored, runs))
    except (ValueError, KeyError, RecursionError) as error:
        damage = error
    # Only now is the file read again, to tell a damaged one from another kind or a later format.
    try:
        headers = msgspec.json.decode(content, type=_Header | list[_Header])
    except (ValueError, RecursionError) as error:
        if opening[1] != "format" or '"metrics"' not in content[:1000]:
            return None
        raise _damaged(path, error) from error
    _check_formats(headers if isinstance(headers, list) else [headers], path)
    raise _damaged(path, damage) from damage


def without_text(results: Results) -> Results:
    """The same run with no question, answer, passage, argument or judge's reason in it."""
    cases = _with_passages(results.cases, lambda _: None)
    return structs.replace(results, cases=list(map(_without_text, cases)))


def _check_formats(runs: Sequence[_Header | _Stored], path: Path) -> None:
    for run in runs:
        if run.format != FORMAT:
            advice = f"this spanscore reads format {FORMAT}. Upgrade it, or score the run again."
            raise InputError(f"has results format {run.format}, and {advice}", path)


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"is a damaged results file ({unless_withheld(str(error))}). Score the run again.", path
    )


def _encode_run(results: Results) -> Iterator[bytes]:
    """The JSON of one run. Each passage is written once, at the end, under a hash of its text."""
    yield b"{"
    for name, value in structs.asdict(results).items():
        if name != "cases" and (value or name not in _OPTIONAL):
            yield b'\n "%b": ' % name.encode()
            yield from _line_per_member(value) if name == "metrics" else [_encode(value)]
            yield b","
    yield b'\n "cases": ['
    passages: dict[str, str] = {}

    def filed(passage: str) -> str:
        key = hashlib.sha256(passage.encode(errors="replace")).hexdigest()[:16]
        passages[key] = passage
        return key

    for position, case in enumerate(_with_passages(results.cases, filed)):
        yield b",\n  " if position else b"\n  "
        # A case's scores and its evidence get a line each, so that a diff shows which changed.
        yield _encode(case).replace(b',"evidence":{', _EVIDENCE, 1)
    yield b'],\n "passages": '
    yield from _line_per_member(dict(sorted(passages.items())))
    yield b"}"


def _line_per_member(members: Mapping[str, object]) -> Iterator[bytes]:
    yield b"{"
    for position, (key, value) in enumerate(members.items()):
        yield b"%b\n  %b: %b" % (b"," if position else b"", _encode(key), _encode(value))
    yield b"}"


def _restored(stored: _Stored) -> Results:
    """A run as it was before it was written, with the passages back in their cases."""
    fields = structs.asdict(stored)
    lookup = fields.pop("passages").__getitem__
    fields["cases"] = list(_with_passages(stored.cases, lookup))
    if len({case.id for case in stored.cases}) < len(stored.cases):
        raise ValueError("a case id occurs twice")
    bounded = {name for name, each in stored.metrics.items() if each.signature and each.bounded}
    for case in stored.cases:
        for name, score in case.scores.items():
            if score and not 0.0 < score <= 1.0 and name in bounded:
                raise ValueError(f"a score of {name} lies outside 0-1")
    return Results(**fields)


def _with_passages(
    cases: Iterable[CaseResult], convert: Callable[[str], str | None]
) -> Iterator[CaseResult]:
    """The results with `convert` applied to the text of every passage in their evidence."""

    @cache  # Cases share their passages.
    def document(id: str | None, text: str) -> Document:
        return Document(id, convert(text))

    def listed(documents: tuple[Document, ...] | None) -> tuple[Document, ...] | None:
        return documents and tuple([document(d.id, d.text) if d.text else d for d in documents])

    def converted(case: Case) -> Case:
        documents = listed(case.documents)
        candidates = documents if case.candidates == case.documents else listed(case.candidates)
        return structs.replace(case, documents=documents, candidates=candidates)

    for result in cases:
        if result.evidence:
            first, others = converted(result.evidence), tuple(map(converted, result.other_trials))
            result = structs.replace(result, evidence=first, other_trials=others)
        yield result


def _without_text(result: CaseResult) -> CaseResult:
    """One case's result with only its ids, names and numbers, once its passages are gone."""
    if result.evidence and result.has_text:
        result = structs.replace(result, field_hashes=field_hashes(result.evidence.gold))
    return structs.replace(
        result,
        # A reason keeps what it quotes below its first line.
        skipped={name: reason.partition("\n")[0] for name, reason in result.skipped.items()},
        failed={name: reason.partition("\n")[0] for name, reason in result.failed.items()},
        findings={name: _finding_without_text(found) for name, found in result.findings.items()},
        evidence=result.evidence and _case_without_text(result.evidence),
        other_trials=(),
    )


def _finding_without_text(finding: Scored) -> Scored:
    verdicts = tuple(structs.replace(each, sentence=None, reason="") for each in finding.verdicts)
    return structs.replace(finding, reason="", verdicts=verdicts)


def _case_without_text(case: Case) -> Case:
    """Lists each field that is kept, so that a new field cannot leak by being overlooked."""
    gold, tools, calls = case.gold, case.gold.expected_tools, case.tool_calls
    return Case(
        GoldRow(
            gold.id,
            query="",
            relevant_docs=gold.relevant_docs,
            answerable=gold.answerable,
            expected_tools=tools and tuple(ExpectedTool(tool.name) for tool in tools),
            forbidden_tools=gold.forbidden_tools,
            tags=gold.tags,
            group=gold.group,
            conversation=gold.conversation,
        ),
        found=case.found,
        documents=case.documents,
        candidates=case.candidates,
        documents_assumed=case.documents_assumed,
        writer=case.writer,
        candidates_ranked=case.candidates_ranked,
        tool_calls=calls and tuple(ToolCall(c.name, None, None, c.failed, c.batch) for c in calls),
        usage=case.usage,
        model_calls=case.model_calls,
        model=case.model,
        finish_reason=case.finish_reason,
        started=case.started,
        latency=case.latency,
        error=case.error,
        recorded_scores=case.recorded_scores,
        trace_id=case.trace_id,
        span_id=case.span_id,
    )
