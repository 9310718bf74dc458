"""Runs benchmarks, and rewrites their tables in bench/README.md."""

import argparse
import logging

from bench.publish import blocks, measure, publish


def main() -> None:
    known = list(blocks())
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog=f"Benchmarks: {', '.join(known)}."
    )
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help="A benchmark, or a folder of them such as speed."
    )
    parser.add_argument("--print", action="store_true", help="Print only, and leave the page.")
    options = parser.parse_args()
    chosen = []
    for asked in options.names:
        found = [name for name in known if f"{name}.".startswith(f"{asked}.")]
        if not found:
            parser.error(f"bench/README.md has no block named {asked}. --help lists them.")
        chosen += found
    logging.disable(logging.WARNING)  # Benchmarks provoke spanscore's warnings by the thousand.
    for name in dict.fromkeys(chosen):
        text = measure(name)
        if not options.print:
            publish(name, text)


if __name__ == "__main__":
    main()
