name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  # Needs no secret: the traces and the judge's verdicts are in the repository.
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      - name: The upgrade goes through
        run: spanscore gate traces/v2 --baseline traces/v1 --offline --html gate.html
      - name: The downgrade is blocked
        # This block is expected, so it gets no annotations and stays off the summary.
        run: |
          env -u GITHUB_ACTIONS -u GITHUB_STEP_SUMMARY \
            spanscore gate traces/v1 --baseline traces/v2 --offline --json |
            jq --exit-status --slurp '.[0].verdict == "block"'
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate-report
          path: gate.html
