"""What a judged run would cost."""

from rich.console import Console

from spanscore.judge.billing import Bill
from spanscore.report.console import safe
from spanscore.text.wording import count


def show_estimate(console: Console, estimate: Bill) -> None:
    model = safe(estimate.model)
    calls = count(estimate.calls, "call")
    console.print(f"Judge {model}: {calls} to make, {estimate.cached:,} already cached.")
    if not estimate.input_tokens:
        return
    console.print(
        f"About {estimate.input_tokens:,} input and {estimate.output_tokens:,} output tokens,"
        " not counting a model's reasoning, retries, or a few calls that test the longest prompts."
    )
    if estimate.cost is None:
        console.print(f'For the cost, give input and output under [prices."{model}"] in gate.toml.')
    else:
        console.print(f"Cost: about {estimate.cost:,.4f} at the prices in gate.toml.")
