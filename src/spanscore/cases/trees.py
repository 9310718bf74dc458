"""Steps to trees, whatever their order, with log records added to their spans."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct, structs

from spanscore.dialects.events import absorb
from spanscore.dialects.step import NOTE, Step
from spanscore.errors import InputError

MAX_DEPTH = 200
_order = attrgetter("start", "end", "span_id")


class Node(Struct, gc=False, eq=False):
    step: Step
    children: Sequence["Node"] = ()  # in order of start


class Trace(Struct, gc=False):
    """One trace has several roots where parents were never exported."""

    roots: list[Node]
    steps: list[Step]


def build_traces(steps: Iterable[Step]) -> list[Trace]:
    spans: defaultdict[str, dict[str, Step]] = defaultdict(dict)
    notes = []
    for step in steps:
        if step.kind is NOTE:
            notes.append(step)
        else:
            spans[step.trace_id].setdefault(step.span_id, step)
    if notes:
        _add_notes(spans, notes)
    return [_trace(by_id) for by_id in spans.values()]


def walk(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all their descendants, parents first."""
    found = list(nodes)
    for node in found:
        found += node.children
    return found


def _trace(by_id: dict[str, Step]) -> Trace:
    steps = sorted(by_id.values(), key=_order)
    nodes: dict[str | None, Node] = {step.span_id: Node(step) for step in steps}
    roots: list[Node] = []
    for node in nodes.values():
        if (parent := nodes.get(node.step.parent_id)) is None:
            roots.append(node)
        elif isinstance(parent.children, list):
            parent.children.append(node)
        else:
            parent.children = [node]
    if len(steps) > MAX_DEPTH:
        _check_depth(roots)
    if len(walk(roots)) < len(steps):
        reached = {node.step.span_id for node in walk(roots)}
        lost = next(step for step in steps if step.span_id not in reached)
        raise InputError(
            f"the parent ids in trace {lost.trace_id} form a cycle: span {lost.span_id} leads to "
            "no root. Remove that trace, or mend the program that wrote its ids."
        )
    return Trace(roots, steps)


def _check_depth(level: list[Node]) -> None:
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children]
    if level:
        raise InputError(
            f"trace {level[0].step.trace_id} nests spans more than {MAX_DEPTH} deep. "
            "End each span before the next step starts, or remove that trace."
        )


def _add_notes(spans: dict[str, dict[str, Step]], notes: list[Step]) -> None:
    responses: dict[str, Step] = {}
    if any(note.scores for note in notes):
        calls = (step for by_id in spans.values() for step in by_id.values())
        responses = {s.call.response_id: s for s in calls if s.call and s.call.response_id}
    by_span: defaultdict[tuple[str, str], list[Step]] = defaultdict(list)
    for note in sorted(notes, key=lambda note: note.start):
        step = spans.get(note.trace_id, {}).get(note.span_id)
        if note.scores and note.call and note.call.response_id and not (step and step.call):
            step = step or responses.get(note.call.response_id)
        if step and note not in (known := by_span[step.trace_id, step.span_id])[-50:]:
            known.append(note)
    for (trace_id, span_id), own in by_span.items():
        step = spans[trace_id][span_id]  # A copy, since a folder's steps are joined twice.
        step = structs.replace(step, call=step.call and structs.replace(step.call))
        absorb(step, own)
        spans[trace_id][span_id] = step
