#!/usr/bin/env bash
# Has release 0.1.0 write the files beside this one. Run it with that release's `spanscore` and
# `python` on the PATH, and name its checkout. Every verdict comes from the cache that it shipped.
set -euo pipefail
release=$(cd "$1" && pwd) here=$(cd "$(dirname "$0")" && pwd) work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cp -r "$release"/{gate.toml,judge-cache.jsonl,traces} "$release/examples/agent" .
grep -E '"id": "q(0[1-9]|1[0-9]|2[0-2]|6[1-2])"' "$release/gold.jsonl" > gold.jsonl
grep -E '^(id|q(0[1-9]|1[0-9]|2[0-2]|6[1-2])),' "$release/labels.csv" > labels.csv
spanscore score traces/v2 traces/v1 --offline --out two-runs.json
spanscore score traces/v2 --offline --out text.json
spanscore score traces/v2 --offline --no-text --out no-text.json
spanscore calibrate traces/v1 --offline --metric answer_correctness --sample 4 --out sheet.csv
spanscore cache prune
cp gate.toml gold.jsonl labels.csv sheet.csv judge-cache.jsonl *.json "$here"

cd agent
for trial in 1 2 3; do python agent.py careful && cp traces/careful.jsonl $trial.jsonl; done
spanscore score traces/careful.jsonl --out once.json
spanscore score [123].jsonl --merge --out repeats.json
mkdir -p "$here/agent"
cp gate.toml gold.jsonl *.json "$here/agent"
