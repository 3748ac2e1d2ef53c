"""Measures Caravan beside its peers. Tables go to stdout as Markdown, progress to stderr."""

import argparse
import sys

from bench import (
    archive,
    citus,
    copy,
    digest,
    doctor,
    greenplum,
    pages,
    rebalance,
    replicate,
    report,
    serve,
    shapes,
    spark,
    store,
    tpcds,
    web,
)
from bench.race import CaravanError

# Each is a module with add_options(parser) and run(options).
BENCHMARKS = {
    "copy": copy,
    "pages": pages,
    "greenplum": greenplum,
    "citus": citus,
    "store": store,
    "replicate": replicate,
    "shapes": shapes,
    "archive": archive,
    "serve": serve,
    "spark": spark,
    "doctor": doctor,
    "digest": digest,
    "tpcds": tpcds,
    "rebalance": rebalance,
    "web": web,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    names = parser.add_subparsers(dest="name", metavar="NAME", help="default: each in turn")
    for name, benchmark in BENCHMARKS.items():
        its = names.add_parser(name, help=benchmark.__doc__, description=benchmark.__doc__)
        its.add_argument("--runs", type=int, default=3, help="for each median (default: 3)")
        its.add_argument("--scale", type=float, default=1, help="of the data (default: 1)")
        its.add_argument("--only", nargs="+", metavar="NAME", help="contenders, such as caravan")
        benchmark.add_options(its)

    asked = parser.parse_args()
    print(report.machine())
    for options in [asked] if asked.name else [parser.parse_args([name]) for name in BENCHMARKS]:
        if options.runs < 1 or options.scale <= 0:
            parser.error("--runs and --scale must be positive")
        BENCHMARKS[options.name].run(options)


if __name__ == "__main__":
    try:
        main()
    except CaravanError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
