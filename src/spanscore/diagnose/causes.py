"""Every cause that a case can be given, in the order of the pipeline's stages."""

from collections import Counter
from typing import NamedTuple

from spanscore.model.results import Results


class Cause(NamedTuple):
    stage: str
    label: str
    cure: str


# Results files store the keys, so one may be added but never renamed.
CAUSES = {
    "not_traced": Cause(
        "run",
        "Nothing in the run answers the question",
        "Run every gold question, or see why with `spanscore inspect`.",
    ),
    "crashed": Cause(
        "run",
        "The pipeline crashed",
        "Open the trace; retry or fix the step that failed.",
    ),
    "forbidden_tool": Cause(
        "tools",
        "A forbidden tool was called",
        "Withhold the tool, or make it ask for confirmation.",
    ),
    "tool_loop": Cause(
        "tools",
        "The agent went round in a loop",
        "Cap the steps, and have tools say when there is nothing more.",
    ),
    "missing_tool": Cause(
        "tools",
        "An expected tool was not called",
        "Say in the tool's description when it must be used.",
    ),
    "wrong_arguments": Cause(
        "tools",
        "A tool got the wrong arguments",
        "Tighten its schema with enums, formats and examples.",
    ),
    "tool_error": Cause(
        "tools",
        "A tool failed and the agent did not recover",
        "Fix the tool, or return an error that the model can act on.",
    ),
    "extra_tool": Cause(
        "tools",
        "A tool was called that was not needed",
        "Offer fewer tools, and say when each is not to be used.",
    ),
    "wrong_order": Cause(
        "tools",
        "Tools were called in the wrong order",
        "State the order, or have later tools need earlier results.",
    ),
    "never_retrieved": Cause(
        "retrieval",
        "The document was never retrieved",
        "Check that it is indexed; try hybrid search or query rewrites.",
    ),
    "dropped": Cause(
        "retrieval",
        "Retrieved, then dropped by a reranker or the cut-off",
        "Keep more passages, or check the reranker and the filters.",
    ),
    "crowded_out": Cause(
        "retrieval",
        "One source crowded the document out",
        "Cap the passages per document, or split compound questions.",
    ),
    "not_in_context": Cause(
        "retrieval",
        "What was needed did not reach the model",
        "Try hybrid search; trace the retriever to see where it went.",
    ),
    "chunk_lacks_fact": Cause(
        "chunking",
        "Right document, but the chunk lacked the fact",
        "Chunk by section, title each chunk, or add a hit's neighbours.",
    ),
    "fact_cut": Cause(
        "chunking",
        "A chunk boundary cut the fact",
        "Split at sentences or sections, or let chunks overlap.",
    ),
    "fragments": Cause(
        "chunking",
        "Fragments such as bare headings took the slots",
        "Join headings and short chunks to the text beside them.",
    ),
    "broken_answer": Cause(
        "generation",
        "The answer was cut off, filtered, empty, a loop or only thinking",
        "Raise the limit on tokens; check the filter and the parsing.",
    ),
    "refused": Cause(
        "generation",
        "The fact was there and the model refused",
        "Soften the instruction to decline, or try a stronger model.",
    ),
    "wrong_answer": Cause(
        "generation",
        "The fact was there and the answer is wrong",
        "Pass fewer distracting passages, or try a stronger model.",
    ),
    "unsupported_claim": Cause(
        "generation",
        "The answer claims more than its context supports",
        "Ask for a citation on each sentence, and nothing uncited.",
    ),
    "right_without_support": Cause(
        "generation",
        "The answer is right, with no support in the context",
        "The model guessed or remembered: fix retrieval all the same.",
    ),
    "answered_unanswerable": Cause(
        "generation",
        "An unanswerable question was answered",
        "Tell the model when to decline, or drop low-scoring passages.",
    ),
    "inconsistent": Cause(
        "generation",
        "The turn contradicts or forgets an earlier one",
        "Check that the history reaches the prompt whole.",
    ),
    "goal_not_met": Cause(
        "unknown",
        "The goal was not reached",
        "Compare the last answer with what the tools returned.",
    ),
    "unlike_reference": Cause(
        "unknown",
        "The answer has nothing of the reference",
        "Read both: add a reference if it is right in other words.",
    ),
    "refused_stage_unknown": Cause(
        "unknown",
        "An answerable question was refused",
        "Add gold_facts, and record passages and prompts, to see why.",
    ),
    "wrong_stage_unknown": Cause(
        "unknown",
        "The answer is wrong",
        "Add gold_facts, and record passages and prompts, to see why.",
    ),
}


def describe(key: str) -> Cause:
    """The cause with this key. One that a later version wrote to a file is shown by its key."""
    return CAUSES.get(key) or Cause("unknown", key, "")


def count_causes(run: Results) -> Counter[str]:
    """How many cases have each cause."""
    return Counter(case.cause for case in run.cases if case.cause)


def was_diagnosed(run: Results) -> bool:
    """Whether causes were looked for. A score table has none, however its cases did."""
    return any(case.evidence or case.cause for case in run.cases)
