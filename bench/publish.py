"""Runs a benchmark and writes what it gives into its block of bench/README.md.

A benchmark is a module under bench/ with a function `tables()`, which yields Markdown: tables from
`bench.markdown.table`, and any sentence that holds a measured figure. Its name is the module's,
such as `speed.growth`. Its block lies between `<!-- begin NAME -->` and `<!-- end NAME -->`.
"""

import re
from contextlib import chdir
from datetime import date
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from spanscore._util.files import write_file

FOLDER = Path(__file__).resolve().parent
README = FOLDER / "README.md"
BLOCK = re.compile(r"^<!-- begin (\S+) -->\n(.*?)^<!-- end \1 -->$", re.MULTILINE | re.DOTALL)


def blocks(readme: Path = README) -> dict[str, str]:
    """The text of each block, by its benchmark's name, in the page's order."""
    return dict(BLOCK.findall(readme.read_text(encoding="utf-8")))


def measure(name: str) -> str:
    """Runs a benchmark and prints its tables as they come. Returns them, dated.

    It runs in an empty folder, so it may write files there and meets no gate.toml or gold.jsonl.
    """
    benchmark, parts = import_module(f"bench.{name}"), []
    with TemporaryDirectory() as folder, chdir(folder):
        for part in benchmark.tables():
            print(part, end="\n\n", flush=True)
            parts.append(part)
    return "\n\n".join([*parts, f"<sub>`python -m bench {name}`, {date.today()}</sub>"])


def publish(name: str, text: str, readme: Path = README) -> None:
    """Replaces one block. The page is read only now, so edits made during a long run are kept."""

    def replaced(block: re.Match[str]) -> str:
        fresh = f"<!-- begin {name} -->\n\n{text}\n\n<!-- end {name} -->"
        return fresh if block[1] == name else block[0]

    write_file(readme, BLOCK.sub(replaced, readme.read_text(encoding="utf-8")))
