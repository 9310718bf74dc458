"""bench/README.md and the code that writes its tables."""

import re

import pytest

from bench.markdown import table
from bench.publish import FOLDER, README, blocks, publish


def test_every_benchmark_has_one_block_and_every_block_a_benchmark():
    benchmarks = [
        ".".join(path.relative_to(FOLDER).with_suffix("").parts)
        for path in FOLDER.rglob("*.py")
        if re.search(r"^def tables\(", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    markers = re.findall(r"<!-- begin (\S+) -->", README.read_text(encoding="utf-8"))
    assert sorted(markers) == sorted(blocks()) == sorted(benchmarks)


def test_publishing_changes_one_block_and_nothing_else(tmp_path):
    page = "a\n<!-- begin x -->\n{}<!-- end x -->\nb\n<!-- begin x.y -->\nold\n<!-- end x.y -->\n"
    readme = tmp_path / "README.md"
    readme.write_text(page.format(""))
    for text in ("first", r"second \1"):
        publish("x", text, readme)
        assert readme.read_text() == page.format(f"\n{text}\n\n")


def test_a_table_keeps_its_cells_apart_and_its_figures_right():
    assert table(["Name", "Count", "Time"], [["a|b\nc", 1234, "0.5 s"]]).splitlines() == [
        "| Name | Count | Time |",
        "|---|--:|--:|",
        r"| a\|b c | 1,234 | 0.5 s |",
    ]
    with pytest.raises(ValueError, match="shorter"):
        table(["Name", "Count"], [["a"]])
