"""Time dalilite beside DALI and PyTorch on two threads, and print a Markdown table."""

import argparse
import gc
from pathlib import Path

from bench.cases import CASES, Data
from bench.timing import race


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("data", type=Path, help="holds imagenet/, photos/ and speech/")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default, all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    options = parser.parse_args()
    data = Data(options.data)
    print("| Case | Samples a second | Ratio | Goal |\n|---|---|---|---|")
    for name in options.cases or CASES:
        batch_size, goal, steps, lighter = CASES[name](data)
        rates = race(steps, options.rounds, options.seconds)
        first, *others = (rate for who, rate in rates.items() if who not in lighter)
        listed = "; ".join(
            f"{who} {rate * batch_size:,.{0 if rate * batch_size > 99 else 1}f}"
            for who, rate in rates.items()
        )
        print(f"| {name} | {listed} | {first / max(others):.2f} | {goal or ''} |", flush=True)
        del steps
        gc.collect()


main()
