"""The files with which a project starts, and the commands that come next."""

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from spanscore._util.files import write_file
from spanscore.commands.init.installation import install_source
from spanscore.commands.init.plan import CALL, PIPELINE, TEMPLATES, Plan

WORKFLOW = Path(".github/workflows/spanscore.yml")
# Reports and sheets that quote users, under their default names or those in the manual.
WITH_TEXT = (
    *("results-*.json", "report.html", "comment.md", "gate.xml"),
    *("sheet.csv", "gold-draft.jsonl"),
)

Action = Literal["wrote", "added to", "kept"]


class Started(NamedTuple):
    """What `init` did."""

    files: dict[Path, Action]
    source: str | None  # where CI installs spanscore from
    subfolder: str | None  # the project's place in its repository, if that is not the top


def start(plan: Plan) -> Started:
    """Writes what the working folder lacks. A file that exists loses nothing."""
    source, subfolder = install_source(), _subfolder()
    texts = {
        Path("gate.toml"): _render("gate.toml.jinja", plan=plan),
        plan.gold: plan.new_gold,
        WORKFLOW: _render(
            "workflow.yml.jinja", plan=plan, call=CALL, source=source, subfolder=subfolder
        ),
    }
    if plan.traces is None:
        texts[PIPELINE] = (TEMPLATES / PIPELINE).read_text(encoding="utf-8")
    files = {path: _create(path, text) for path, text in texts.items()}
    lines = {
        Path(".gitattributes"): [f"{plan.cache.name} merge=union"],
        Path(".gitignore"): [
            ".spanscore/",
            *(f"/{name}" for name in WITH_TEXT),
            f".{plan.cache.name}.lock",
        ],
    }
    files |= {path: _add_lines(path, wanted) for path, wanted in lines.items()}
    return Started(files, source, subfolder)


def _create(path: Path, text: str | None) -> Action:
    """Writes a file unless something has its name already."""
    if text is None or os.path.lexists(path):
        return "kept"
    write_file(path, text)
    return "wrote"


def _add_lines(path: Path, wanted: list[str]) -> Action:
    """Appends the lines that a file lacks."""
    old = path.read_bytes() if path.exists() else b""
    new = [line for line in map(str.encode, wanted) if line not in old.splitlines()]
    if not new:
        return "kept"
    gap = b"" if not old or old.endswith(b"\n") else b"\n"
    write_file(path, old + gap + b"\n".join(new) + b"\n")
    return "added to" if old else "wrote"


def _subfolder() -> str | None:
    """The working folder's path within its git repository, or None at the top or outside one."""
    here = Path.cwd()
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return None if top == here else here.relative_to(top).as_posix()


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = _quoted
    return environment.get_template(template).render(values)


def _quoted(value: str | Path) -> str:
    """A JSON string, which TOML and YAML read as the same text."""
    return json.dumps(value.as_posix() if isinstance(value, Path) else value, ensure_ascii=False)
