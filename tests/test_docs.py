"""The manual's examples do what it says, its links lead somewhere, and its pages are current.

A comment above a fenced block says what to do with it: `<!-- file: NAME -->` writes it to a file,
and `<!-- run -->` or `<!-- run: exit 1 -->` runs it, a line at a time. The exit code is the last
line's. On a page that runs anything, each `text` block is sample output: its lines must have been
printed, in that order, since the previous sample. In them, `...` stands for any words. A page with
`<!-- in the repository -->` runs beside the committed experiment.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest
import typer
from conftest import ROOT

from docs.generate import PAGES as GENERATED
from spanscore.cli.app import build_app
from spanscore.commands.run.content import content_switches
from spanscore.commands.run.environment import recording_environment
from spanscore.config.attributes import AttributeNames
from spanscore.config.columns import ColumnPaths
from spanscore.config.judge import Criterion, JudgeSettings
from spanscore.config.load import load_config
from spanscore.config.pipeline import PipelineSettings
from spanscore.config.prices import Price
from spanscore.config.section import Section
from spanscore.config.settings import Config, FileSettings
from spanscore.config.thresholds import GateSettings, Threshold

README = ROOT / "README.md"
BENCHMARKS = ROOT / "bench/README.md"
SETTINGS = ROOT / "docs/reference/settings.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE = ROOT / "src/spanscore"
EXPERIMENT = ("gate.toml", "gold.jsonl", "labels.csv", "judge-cache.jsonl")
FENCE = re.compile(r"(?:^<!-- (run|file)(?:: (.*?))? -->\n+)?^```(\w*)\n(.*?)^```", re.M | re.S)
# A command in a shell block or in backticks, up to a comment, a pipe or the pipeline's command.
COMMAND = re.compile(r"(?:^|`|\| )spanscore ((?:(?! -- | #)[^`|;&\n])+)", re.M)
WRITTEN = re.compile(r"--(?:out|csv|html|markdown|junit|sheet) ([\w./-]{2,})")

KAPPA = "a kappa of {} on the {} cases"


class Block(NamedTuple):
    action: str
    detail: str
    language: str
    code: str


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [Block(*found) for found in FENCE.findall(read(page))]


def section(page, title):
    """The text under a second-level heading."""
    return read(page).split(f"\n## {title}\n")[1].partition("\n## ")[0]


def each_page(wanted):
    """Runs a test on the pages that give it something to check. There must be some."""
    pages = list(filter(wanted, PAGES))
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def copy_experiment():
    for name in EXPERIMENT:
        shutil.copy(ROOT / name, name)
    for name in ("traces", "examples"):
        shutil.copytree(ROOT / name, name)


def run_commands(cli, lines, exit_code):
    """Runs commands as a reader would, checks how they ended, and returns what they printed."""
    printed = ""
    for number, line in enumerate(lines, 1):
        program, *arguments = shlex.split(line, comments=True)
        if program != "spanscore":
            subprocess.run([program, *arguments], check=True)
            continue
        done = cli(*arguments)
        assert done.code == (exit_code if number == len(lines) else 0), line + done.text
        assert done.text, f"printed nothing: {line}"
        for path in map(Path, WRITTEN.findall(line)):
            assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, f"{path} is empty"
        printed += done.out + done.err
    return printed


def run_python(code):
    """Runs an example, and any test that it defines."""
    names = {}
    exec(code, names)
    for name in names:
        if name.startswith("test_"):
            names[name]()


def lines_not_printed(sample, printed):
    """The lines of a sample that the output lacks, or has too early. Spacing is ignored."""
    rest, missing = " ".join(printed.split()), []
    for line in (" ".join(line.split()) for line in sample.splitlines() if re.search(r"\w", line)):
        pattern = re.escape(line).replace(re.escape("..."), ".*?")
        if found := re.search(rf"(?<!\S){pattern}(?!\S)", rest):
            rest = rest[found.end() :]
        else:
            missing.append(line)
    return missing


def test_a_sample_must_match_to_the_last_digit():
    printed = "block  mrr   -0.183  60\n─────\nPASS"
    assert lines_not_printed("block ... -0.183 60\n───\n...\nPASS\n", printed) == []
    assert lines_not_printed("block mrr -0.18\nFAIL\n", printed) == ["block mrr -0.18", "FAIL"]
    assert lines_not_printed("PASS\nblock mrr\n", printed) == ["block mrr"]


@each_page(lambda page: any(block.action == "run" for block in blocks(page)))
def test_examples_run_and_print_what_the_page_shows(page, cli, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if "<!-- in the repository -->" in read(page):
        copy_experiment()
    printed = ""
    for action, detail, language, code in blocks(page):
        if action == "file":
            write(detail, code)
        elif action == "run" and language == "python":
            run_python(code)
        elif action == "run":
            printed += run_commands(cli, code.splitlines(), int(detail.removeprefix("exit ") or 0))
        elif language == "text" and page != README:  # The README's sample is the demo's.
            assert lines_not_printed(code, printed) == [], printed
            printed = ""


def test_the_readme_shows_what_the_demo_prints(cli):
    copy_experiment()
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", read(ROOT / "Makefile"), re.M)[1]
    printed = run_commands(cli, re.findall(r"\$\(BIN\)/([^;\n]+)", recipe), exit_code=1)
    [sample] = [block.code for block in blocks(README) if block.language == "text"]
    assert lines_not_printed(sample, printed) == [], printed

    kappa, cases = re.search(r"kappa (\S+) on (\d+) labels", " ".join(printed.split())).groups()
    assert KAPPA.format(kappa, cases) in " ".join(read(README).split())


# What bench/README.md says, and how the README repeats what the pattern captures.
HEADLINES = {
    r"\| `score` \| \S+ \| ([\d,]+) \| (\S+) \|": "`score` takes {1} s for {0} RAG traces",
    r"\| No change \| 60 \| \S+ \| (\S+) \| \S+ \| (\S+) \|": (
        "60 cases, the gate blocks {1} of changes that change nothing. Thresholds alone block {0}."
    ),
    r"\| One falls 19 points \| 60 \|(?: \S+ \|){3} (\S+) \|": (
        "falls by 19 points, the gate catches it {0} of the time with 60 cases"
    ),
    r"\| One falls 19 points \| 30 \|(?: \S+ \|){3} (\S+) \|": "and {0} with 30.",
    r"\| Blind breakages \| (\d+ of \d+) \| (\d+) of": "stopped {0} breakages ({1} with",
    r"\| Blind harmless changes \| (\d+ of \d+) \|": "also {0} harmless changes",
    r"read (\d+ of \d+) values right .*? (\d+) wrong": "read {0} values right and {1} wrong",
}


def test_each_figure_in_the_readme_is_the_benchmarks():
    source = " ".join(read(BENCHMARKS).split())
    claims = " ".join((section(README, "What to expect") + section(README, "Limits")).split())
    for pattern, wording in HEADLINES.items():
        claim = wording.format(*re.search(pattern, source).groups())
        assert claim in claims
        claims = claims.replace(claim, "")
    claims = re.sub(KAPPA.format(r"\S+", r"\d+"), "", claims)  # held to the demo, above
    assert re.findall(r"\d+", claims) == [], "add a line to HEADLINES for each new figure"


def test_get_started_can_follow_the_readme(cli):
    for page in (README, ROOT / "docs/guides/get-started.md"):
        first = next(block for block in blocks(page) if block.action == "run")
        run_commands(cli, first.code.splitlines(), exit_code=0)


def test_git_ignores_what_the_manual_writes_but_the_baseline_and_labels(cli):
    subprocess.run(["git", "init", "-q"], check=True)
    cli("init")
    commands = "\n".join(block.code for page in PAGES for block in blocks(page))
    reference = read(ROOT / "docs/reference/commands.md")
    defaults = re.findall(r"`--out FILE`.* Default: ([\w-]+\.\w+)", reference)
    written = {*WRITTEN.findall(commands), *defaults}
    assert {".spanscore/this-week", ".spanscore/disputes.csv", "gold-draft.jsonl"} <= written
    ignored = subprocess.run(["git", "check-ignore", *written], capture_output=True, text=True)
    assert written - {*ignored.stdout.split()} == {"traces/baseline", "labels.csv"}


def test_git_ignores_the_private_folder_without_init(cli):
    subprocess.run(["git", "init", "-q"], check=True)
    cli("score", ROOT / "traces/v1", "--out", ".spanscore/deep/results.json")
    assert Path(".spanscore/deep/results.json").exists()
    assert subprocess.check_output(["git", "status", "--short"]) == b""


def test_every_mark_has_its_block():
    for page in PAGES:
        marks = re.findall(r"^<!-- (run|file)\b", read(page), re.M)
        assert marks == [block.action for block in blocks(page) if block.action], page.name


@each_page(lambda page: any(block.language == "toml" for block in blocks(page)))
def test_settings_are_valid(page):
    for action, detail, language, code in blocks(page):
        if action == "file":  # the settings may name it
            write(detail, code)
        if language == "toml":
            write("example.toml", code)
            load_config(Path("example.toml"))


TABLES = {
    "Top-level keys": FileSettings,
    "`[gate]`": GateSettings,
    "`[thresholds]`": Threshold,
    "`[pipeline]`": PipelineSettings,
    "`[judge]`": JudgeSettings,
    "`[criteria.NAME]`": Criterion,
    "`[prices]`": Price,
    "`[columns]`": ColumnPaths,
    "`[attributes]`": AttributeNames,
}


def test_the_settings_page_has_every_table():
    assert set(TABLES.values()) == set(Section.__subclasses__())
    assert FileSettings.__subclasses__() == [Config]


@pytest.mark.parametrize("title", TABLES)
def test_the_settings_page_has_every_key_and_its_default(title):
    table = re.search(r"^\| Key .*\n.*\n((?:\|.*\n)+)", section(SETTINGS, title), re.M)[1]
    cells = [row.split("|")[1:3] for row in table.splitlines()]
    listed = {key: second.strip() for keys, second in cells for key in re.findall("`(.+?)`", keys)}
    if TABLES[title] is FileSettings:
        listed |= dict.fromkeys(re.findall(r"^## `\[(\w+)", read(SETTINGS), re.M))
    fields = msgspec.structs.fields(TABLES[title])
    assert set(listed) == {field.name for field in fields}

    for field in fields:
        if isinstance(field.default, int | float):
            assert tomllib.loads(f"it = {listed[field.name].strip('`')}")["it"] == field.default


def test_the_settings_page_has_every_environment_variable(monkeypatch):
    code = "\n".join(map(read, SOURCE.rglob("*.py")))
    lookups = re.findall(r"(?:getenv|\benviron\b|\bsetting\(|_variables =).*", code, re.I)
    names = set(re.findall(r'"([A-Z]+(?:_[A-Z0-9]+)+)"', "\n".join(lookups)))

    monkeypatch.setattr(os, "environ", {})
    switches = content_switches(overrule=True)
    names |= set(filter(str.isupper, recording_environment("http://127.0.0.1:1", ["x"], switches)))

    assert {"OPENAI_BASE_URL", "PHOENIX_ENDPOINT", "SSL_CERT_DIR", "OTEL_TRACES_SAMPLER"} <= names
    listed = re.findall(r"`([A-Z][A-Z0-9_*]+)`", read(SETTINGS))
    assert {name for name in names if not any(fnmatch(name, each) for each in listed)} == set()


def commands_in(page):
    """The words of each spanscore command that a page shows, whether or not it is run."""
    shell = [block.code for block in blocks(page) if block.language == "sh"]
    inline = re.findall(r"`[^`\n]*`", FENCE.sub("", read(page)))
    return [found.split() for found in COMMAND.findall("\n".join(shell + inline))]


@each_page(commands_in)
def test_every_command_and_flag_exists(page):
    root = typer.main.get_command(build_app())
    for words in commands_in(page):
        command, rest = root, words
        while rest and hasattr(command, "commands") and rest[0].islower() and rest[0][0] != "-":
            assert rest[0] in command.commands, words
            command, rest = command.commands[rest[0]], rest[1:]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        used = {word.partition("=")[0] for word in rest if re.match(r"--\w", word)}
        assert used <= flags | {"--help"}, words


@pytest.mark.parametrize("page", [*PAGES, BENCHMARKS, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(path)), re.M)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_pages_that_the_source_names_exist():
    files = [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.jinja")]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", read(path))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [name for name in names if f"]({name})" not in read(README)] == []


def test_the_manual_stays_short():
    assert sum(len(read(page).split()) for page in PAGES) < 26_000


@pytest.mark.parametrize("name", GENERATED)
def test_generated_pages_are_current(name):
    assert read(ROOT / "docs" / name) == GENERATED[name](), "run make docs"
