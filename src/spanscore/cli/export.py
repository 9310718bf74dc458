from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spanscore.cli import options
from spanscore.errors import InputError

BackendName = Literal["phoenix", "mlflow", "langfuse", "langsmith"]
UrlOption = Annotated[
    str | None,
    Option("--url", metavar="URL", help="The back end's address. Default: its SDK's variable."),
]


def export(
    run: Annotated[
        Path, Argument(metavar="RUN", help="Traces, or a results file that was scored from them.")
    ],
    to: Annotated[
        BackendName | None, Option(help="Use this back end's own API. Default: OTLP logs.")
    ] = None,
    url: UrlOption = None,
    project: Annotated[
        str | None,
        Option(metavar="NAME", help="With --to: the traces' project, if the back end asks for it."),
    ] = None,
    endpoint: Annotated[
        str | None,
        Option(metavar="URL", help="Where OTLP logs go. Default: OTEL_EXPORTER_OTLP_ENDPOINT."),
    ] = None,
    protocol: Annotated[
        Literal["http", "grpc"] | None,
        Option(help="Default: OTEL_EXPORTER_OTLP_PROTOCOL, else grpc on port 4317, else http."),
    ] = None,
    no_text: Annotated[
        bool, Option("--no-text", help="Leave out explanations, which may quote users' text.")
    ] = False,
    gold: options.GoldOption = None,
    config: options.ConfigOption = None,
    metrics: options.MetricsOption = None,
    merge: options.MergeOption = False,
    judge: options.JudgeOption = None,
    offline: options.OfflineOption = False,
) -> None:
    """Send a run's scores to your tracing back end, to show beside its traces."""
    from spanscore.config.load import load_config
    from spanscore.report.console import console, safe
    from spanscore.scoring.load import load_one

    if to and (endpoint or protocol):
        raise InputError("--endpoint and --protocol are for OTLP. With --to, use --url.")
    if not to and (url or project):
        raise InputError("--url and --project need --to. For OTLP logs, use --endpoint.")
    settings = load_config(
        config,
        gold=gold,
        metrics=metrics,
        merge=merge,
        judge=judge,
        offline=offline,
        traffic="possible",
    )
    if to:
        from spanscore.commands.backends.connect import connect
        from spanscore.commands.export.to_backend import export_to_backend

        with connect(to, url, project) as client:
            sent = export_to_backend(load_one(run, settings), client, explanations=not no_text)
        summary = f"Sent {sent:,} scores to {client.server.name}."
    else:
        from spanscore.commands.export.target import Target
        from spanscore.commands.export.to_otlp import export_to_otlp

        target = Target(endpoint, protocol)
        sent = export_to_otlp(load_one(run, settings), target, explanations=not no_text)
        summary = f"Sent {sent:,} evaluation events to {target.name}."
    console().print(safe(summary), soft_wrap=True)
