"""The size of the HTML report on many cases, and the CPU time that its page takes.

Needs selenium, and chromium and chromedriver on PATH.
"""

from itertools import cycle, islice
from pathlib import Path
from statistics import median

from msgspec import structs

from bench.data import ROOT
from bench.markdown import table
from spanscore.config.load import load_config
from spanscore.model.case import Document
from spanscore.model.results import CaseResult, Results
from spanscore.report.html.page import write_report
from spanscore.scoring.load import configured_runs, load_results
from tests.browsing import Page, open_browser

CASES, ROUNDS = 10_000, 5


def copied(case: CaseResult, number: int) -> CaseResult:
    """Every passage is made distinct, which is the worst case for the file's size."""
    assert case.evidence and case.evidence.documents is not None
    documents = tuple(Document(d.id, f"{d.text} ({number})") for d in case.evidence.documents)
    evidence = structs.replace(case.evidence, documents=documents, candidates=documents)
    return structs.replace(case, id=f"{case.id}-{number}", evidence=evidence)


def grown(run: Results, size: int) -> Results:
    cases = [copied(case, n) for n, case in enumerate(islice(cycle(run.cases), size))]
    return structs.replace(run, cases=cases)


def page_cpu_seconds(page: Page) -> float:
    metrics = page.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "ProcessTime")


def page_timings(page: Page, path: Path) -> list[float]:
    """The median CPU time of opening the report, of opening its first case, and of a search."""
    steps = (
        lambda: page.open(path, afresh=True),
        lambda: page.click("#rows a"),
        lambda: page.open(path, "#q=deductible"),
    )
    page.open(path)  # starts the page's process, which then stays
    page.driver.execute_cdp_cmd("Performance.enable", {})

    def seconds(step) -> float:
        start = page_cpu_seconds(page)
        step()
        return page_cpu_seconds(page) - start

    rounds = [list(map(seconds, steps)) for _ in range(ROUNDS)]
    return list(map(median, zip(*rounds, strict=True)))


def tables():
    config = load_config(ROOT / "gate.toml", offline=True)
    runs = [grown(run, CASES) for run in load_results(configured_runs(config), config)]
    path = Path("report.html").resolve()
    write_report(path, runs, config)
    with open_browser("chromium") as page:
        times = [f"{seconds:.1f} s" for seconds in page_timings(page, path)]
    header = ["Cases in each run", "File", "Opening it", "Opening a case", "A search"]
    yield table(header, [[CASES, f"{path.stat().st_size / 1e6:.0f} MB", *times]])
