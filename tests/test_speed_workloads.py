"""The speed benchmarks' inputs, whose right scores are known from how they were made."""

import json

import pytest

from bench.speed.workloads import LAYOUTS, check, write_named


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "long"])
def test_each_layout_gets_its_right_scores_and_no_others_pass(cli, tmp_path, layout):
    write_named(tmp_path, layout, 20)
    [run] = tmp_path.glob("run*")
    cli("score", run, "--gold", tmp_path / "gold.jsonl", "--out", tmp_path / "results.json")
    check(tmp_path)
    (tmp_path / "right.json").write_text(json.dumps({"mrr": 0.01}))
    with pytest.raises(SystemExit, match="mrr should be"):
        check(tmp_path)
