"""Reading each container on one core, beside a bare json.loads pass over the same spans."""

import gzip
import json
import time
from collections import deque
from pathlib import Path

from bench.data import ROOT
from bench.markdown import table
from bench.speed.workloads import as_frame
from spanscore._util.garbage import rare_collections
from spanscore.traces.reader import read_spans

SIZE = 50_000_000


def cpu_seconds(work, path):
    def once():
        start = time.process_time()
        deque(work(path), maxlen=0)
        return time.process_time() - start

    return min(once() for _ in range(3))


def bare_pass(path):
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def tables():
    text = (ROOT / "traces/v1/spans.jsonl").read_bytes()
    indented = "".join(json.dumps(json.loads(line), indent=2) for line in text.splitlines())
    contents = {
        "JSON lines": text,
        "JSON lines, gzipped": gzip.compress(text),
        "Framed protobuf": b"".join(map(as_frame, text.splitlines())),
        "Indented JSON": indented.encode(),
    }
    for name, content in contents.items():
        Path(name).write_bytes(content * (SIZE // len(text)))
    with rare_collections():  # as on the command line
        bare = cpu_seconds(bare_pass, Path("JSON lines"))
        ratios = [f"{cpu_seconds(read_spans, Path(name)) / bare:.1f}" for name in contents]
    yield table(list(contents), [ratios])
