"""`python -m tests.benchmarks [NAME ...]` runs every bench_NAME.py, or those named, and prints one table."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from loky import ProcessPoolExecutor

from bounds.core import unknown
from empirical.cli.output import columns


def main():
    available = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(available))
    names = parser.parse_args().names or available
    for name in names:
        if name not in available:
            parser.error(unknown("benchmark", name, available))
    ratios, broken = [], []
    for name in names:
        print(f"{name} ...", file=sys.stderr, flush=True)
        # A fresh process each, so that one's caches and thread settings cannot help or hurt the next.
        with ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1"}) as fresh:
            try:
                ratios += fresh.submit(_measure, name).result()
            except Exception as error:
                broken.append(name)
                print(error.__cause__ or error, file=sys.stderr)
    header = ["benchmark", "baseline", "baseline s", "ours s", "ratio", "target"]
    print(columns(header, map(_row, ratios)))
    if broken:
        sys.exit(f"did not finish: {', '.join(broken)}")


def _measure(name):
    return import_module(f"tests.benchmarks.bench_{name}").measure()


def _row(ratio):
    verdict = ratio.target and f"{ratio.target:g} ({'met' if ratio.speed_up >= ratio.target else 'MISSED'})"
    return (
        ratio.name,
        ratio.baseline,
        ratio.baseline_seconds,
        ratio.our_seconds,
        f"{ratio.speed_up:.3g}",
        verdict,
    )


if __name__ == "__main__":
    main()
