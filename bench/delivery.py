"""How many spans the real Python and Node.js exporters deliver to `spanscore run`.

It needs node and npm.
"""

import json
import subprocess
import sys
from importlib.metadata import version
from tempfile import TemporaryDirectory

from bench.markdown import table

NODE_SDK = "0.223.3"
NODE_PACKAGES = (f"@opentelemetry/sdk-node@{NODE_SDK}", "@opentelemetry/api")
LOADS = [(600, 150_000), (20_000, 200)]  # spans, and characters in each

PYTHON_SENDER = """
import importlib, sys
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
transport, spans, size = sys.argv[1:]
module = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(module.OTLPSpanExporter()))
tracer = provider.get_tracer("bench")
for _ in range(int(spans)):
    tracer.start_span("step", attributes={"text": "x" * int(size)}).end()
"""
NODE_SENDER = """
const [transport, spans, size] = process.argv.slice(1);
process.env.OTEL_EXPORTER_OTLP_PROTOCOL = transport;
const { NodeSDK } = require("@opentelemetry/sdk-node");
const sdk = new NodeSDK({ autoDetectResources: false });
sdk.start();
const tracer = require("@opentelemetry/api").trace.getTracer("bench");
for (let i = 0; i < spans; i++) {
  tracer.startSpan("step", { attributes: { text: "x".repeat(size) } }).end();
}
sdk.shutdown().catch(console.error);
"""


def delivered(sender: list[str], spans: int, size: int) -> str:
    """How many of the spans `run` recorded."""
    run = [sys.executable, "-m", "spanscore", "run", "--no-score", "--json", "--", *sender]
    with TemporaryDirectory(dir=".") as folder:  # Node.js finds its packages in the folder above.
        done = subprocess.run([*run, str(spans), str(size)], cwd=folder, capture_output=True)
    return "not a whole run" if done.returncode else f"{json.loads(done.stdout)['spans']:,}"


def tables():
    subprocess.run(["npm", "install", "--silent", "--prefix", ".", *NODE_PACKAGES], check=True)
    python = f"Python SDK {version('opentelemetry-sdk')}"
    senders = [(python, t, [sys.executable, "-c", PYTHON_SENDER, t]) for t in ("http", "grpc")]
    for transport in "http/protobuf", "http/json", "grpc":
        senders.append(
            (f"Node.js SDK {NODE_SDK}", transport, ["node", "-e", NODE_SENDER, transport])
        )
    loads = (f"Of {spans:,} spans of {size:,} characters" for spans, size in LOADS)
    rows = ([*names, *(delivered(sender, *load) for load in LOADS)] for *names, sender in senders)
    yield table(["Sender", "Transport", *loads], rows)
