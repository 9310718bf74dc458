"""The manual's pull-request comment, run against a stand-in for `gh`."""

import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT

MARKER = "<!-- spanscore: CI, gate -->"
GH = """#!/bin/bash
if [ "$2" = --paginate ]; then jq "$5" comments.json; else echo "$*" > sent; fi
"""
OTHERS = [
    {"id": 1, "user": {"type": "User"}, "body": f"{MARKER} pasted by a person"},
    {"id": 2, "user": {"type": "Bot"}, "body": "<!-- spanscore: CI, other -->"},
    {"id": 3, "user": {"type": "Bot"}, "body": "Coverage is 90%."},
]


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("bash")), reason="needs jq and bash")
@pytest.mark.parametrize(
    ("ours", "request_made"),
    [
        ([], "api --silent issues/7/comments"),
        ([{"id": 9, "user": {"type": "Bot"}, "body": MARKER}], "PATCH issues/comments/9"),
    ],
)
def test_only_its_own_comment_is_edited(ours, request_made):
    page = (ROOT / "docs/guides/gate-a-change.md").read_text(encoding="utf-8")
    script = textwrap.dedent(page.partition("run: |\n")[2].partition("```")[0])
    Path("comments.json").write_text(json.dumps([*ours, *OTHERS]))
    Path("comment.md").write_text("PASS")
    Path("gh").write_text(GH)
    Path("gh").chmod(0o755)
    path = f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"
    settings = {"PATH": path, "ISSUES": "issues", "NUMBER": "7", "MARKER": MARKER}
    subprocess.run(["bash", "-ec", script], env=settings, check=True)
    assert request_made in Path("sent").read_text()
    assert Path("marked.md").read_text() == f"{MARKER}\nPASS"
