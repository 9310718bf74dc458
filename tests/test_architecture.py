"""Data flows one way: a part of the package imports only the layers below its own."""

import ast
import subprocess
import sys

import pytest
from conftest import ROOT

SOURCE = ROOT / "src" / "spanscore"

LAYERS = [
    "cores errors progress text stats emit",
    "files sentences tables traces cases.case",
    "outcomes declining citations record",
    "results",
    "config results_file summary pairing export",
    "dialects saving compare judge",
    "cases metrics",
    "checks diagnose measuring score_table authoring",
    "scoring",
    "runs",
    "calibration inspection pruning starter",
    "gating",
    "api report",
    "cli __init__",
    "__main__",
]
LEVELS = {part: level for level, layer in enumerate(LAYERS) for part in layer.split()}

# Lower layers that a part still has no business knowing.
STRANGERS = {
    "dialects": {"cases.case", "results", "tables"},
    "judge": {"stats", "summary", "traces"},
    "metrics": {"files", "traces", "dialects", "tables"},
    "gating": {"traces", "dialects"},
    "calibration": {"traces", "dialects"},
    "diagnose": {"traces", "dialects"},
}
# A decision prints as the gate's table.
EXCEPTIONS = {("gating/decision.py", "report")}


def part_of(words):
    return "cases.case" if list(words[:2]) == ["cases", "case"] else words[0]


def imports():
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE)
        if "templates" in name.parts:
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                modules = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                modules = [alias.name for alias in node.names] if type(node) is ast.Import else []
            for package, *words in (module.split(".") for module in modules):
                assert package not in ("bench", "tests"), name
                if package == "spanscore" and words:
                    yield name.as_posix(), part_of(name.with_suffix("").parts), part_of(words)


def test_imports_point_one_way():
    wrong = {
        (file, target)
        for file, part, target in imports()
        if target != part and (LEVELS[target] >= LEVELS[part] or target in STRANGERS.get(part, ()))
    }
    assert wrong == EXCEPTIONS


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        (["--help"], "numpy msgspec rich.table"),
        (["gate", "--offline"], "scipy openai jinja2 google.protobuf grpc pydantic torch"),
    ],
)
def test_heavy_libraries_load_only_when_needed(arguments, unloaded):
    command = [sys.executable, "-X", "importtime", "-m", "spanscore", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env={})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & set(unloaded.split())
