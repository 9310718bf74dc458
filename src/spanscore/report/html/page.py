"""The report as one HTML file that needs nothing else and can reach nothing else."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
import msgspec

from spanscore._util.files import replacing
from spanscore.config.settings import Config
from spanscore.diagnose.causes import describe
from spanscore.gating.anchor import anchor_for
from spanscore.gating.decision import Decision
from spanscore.gating.provenance import provenance, short_commit
from spanscore.gating.rank import Ranking
from spanscore.model.origin import param_text
from spanscore.model.results import Results
from spanscore.report import gate, numbers
from spanscore.report.html import plots
from spanscore.report.html.explorer import explorer_data
from spanscore.report.html.overview import overview
from spanscore.report.html.sweep import sweep_of
from spanscore.report.html.trends import in_time_order, trends
from spanscore.report.ranking import conclusion, place
from spanscore.text.wording import count

HERE = Path(__file__).parent
STYLES = ("base.css", "overview.css", "cases.css")
SCRIPTS = ("dom.js", "comparison.js", "agent.js", "case.js", "list.js", "navigation.js")


def write_report(
    path: Path,
    runs: list[Results],
    config: Config,
    decision: Decision | None = None,
    anchor: Results | None = None,
    ranking: Ranking | None = None,
) -> None:
    """Writes the report of the last run against the first, with a trend if there are more.

    `anchor` is the one that `decision` was made with.
    Runs that come with a `ranking`, or that are a sweep, are ranked instead and get no verdict.
    """
    sweep = sweep_of(runs, config, ranking)
    in_order = sweep.runs if sweep else in_time_order(runs) or runs
    if sweep:
        runs = sweep.for_comparison()
    summary = overview(runs, config, decision, gated=sweep is None)
    held_to = anchor_for(anchor, runs[0], runs[-1]) if anchor and summary.is_paired else None
    index, details = explorer_data(runs, summary, held_to, is_sweep=sweep is not None)
    style = _joined(STYLES)
    # The theme is set before anything is drawn, and the rest waits for the page's data.
    script = f"{_joined(('theme.js',))}\nwhenParsed(() => {{\n{_joined(SCRIPTS)}}});"
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        param_text=param_text,
        count=count,
        conclusion=conclusion,
        describe=describe,
        enumerate=enumerate,
        gate=gate,
        index=index,
        numbers=numbers,
        place=place,
        plots=plots,
        provenance=provenance,
        short_commit=short_commit,
    )
    templates.filters["split_after"] = lambda text, signs: re.split(f"(?<=[{signs}])", text)
    page = templates.get_template("page.html").generate(
        vars(summary),
        baseline=runs[0] if len(runs) > 1 else None,
        candidate=runs[-1],
        runs=in_order,
        is_dated=in_time_order(runs) is not None,
        trends=trends(in_order, summary.metrics, config.unpaired)
        if len(runs) > 2 and not sweep
        else [],
        sweep=sweep,
        style=style,
        script=script,
        policy=_policy(style, script),
        index_json=_embedded(index),
        details_json=_embedded(details),
    )
    with replacing(path) as stream:
        stream.writelines(part.encode(errors="replace") for part in page)


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((HERE / "static" / name).read_text(encoding="utf-8") for name in names)


def _policy(style: str, script: str) -> str:
    """The Content Security Policy: only our style and script run, and no text becomes markup."""

    def source(content: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _embedded(data: object) -> str:
    """JSON with no "<", which is all that could end a script element."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c").decode()
