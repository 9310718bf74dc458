"""Numbers as every report writes them."""


def number(value: float | None, *, signed: bool = False, like: float | None = None) -> str:
    """A number to about three significant places, or "-" for None.

    With `like` it gets as many decimals as that number would, so that an interval lines up.
    """
    if value is None:
        return "-"
    size = abs(like or value)
    places = 0 if size >= 100 else 1 if size >= 10 else 3
    if like and size < 0.005:  # costs per question are this small
        places = 8 if 1e-8 <= size < 1e-5 else 6
    return f"{value:{'+' if signed and value else ''}z.{places}f}"


def interval(
    value: float | None, low: float | None, high: float | None, *, signed: bool = False
) -> str:
    """A number with its interval: 0.917 [0.842, 0.967]."""
    if value is None or low is None or high is None:
        return number(value, signed=signed)
    size = max(abs(value), abs(low), abs(high)) if value else max(abs(low), abs(high), 1)
    bounds = f"[{number(low, like=size)}, {number(high, like=size)}]"
    return f"{number(value, signed=signed, like=size)} {bounds}"


def arrow(better: str | None) -> str:
    """What follows the name of a metric that is better when lower."""
    return " ↓" if better == "lower" else ""
