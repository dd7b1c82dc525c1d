"""Time every public function and command, cold and warm: `python -m benchmarks.wide`.

Each call runs twice in a process of its own, which has imported PyMC and none of pbf's engine.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import tempfile
import time
import warnings

import pymc as pm

from benchmarks.wide.calls import CALLS
from benchmarks.wide.inputs import Inputs
from pbf import PbfError

SIZES = (30, 30_000)
# A call this slow is not repeated: what a first call adds is lost in it.
_SLOW = 5.0


def run_twice(name, n, seed, answers):
    warnings.simplefilter("ignore")
    try:
        call = CALLS[name](Inputs(n, seed))
        for _ in range(2):
            start = time.perf_counter()
            call()
            answers.send(seconds := time.perf_counter() - start)
            if seconds > _SLOW:
                break
    except PbfError as error:
        answers.send(f"refused: {error}")


def cells(name, n, seed, limit):
    """The first and the repeat call's seconds, or why there are none."""
    context = multiprocessing.get_context("fork")
    results, answers = context.Pipe(duplex=False)
    child = context.Process(target=run_twice, args=(name, n, seed, answers))
    folder = tempfile.TemporaryDirectory()
    with contextlib.chdir(folder.name):
        child.start()
    answers.close()
    found = []
    try:
        while results.poll(limit):
            found.append(results.recv())
        found.append(f"over {limit:g}")
    except EOFError:
        found = found or ["failed"]
    finally:
        child.kill()
        child.join()
        folder.cleanup()
    return [each if isinstance(each, str) else f"{each:.2f}" for each in [*found, ""][:2]]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time the calls that match it")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="(%(default)s rows)")
    parser.add_argument("--seed", type=int, default=0, help="of the data (%(default)s)")
    parser.add_argument("--limit", type=float, default=60, help="(%(default)s s a call)")
    options = parser.parse_args()
    os.environ["MPLBACKEND"] = "agg"
    heads = [f"n = {n:,}, {call}" for n in options.sizes for call in ("first", "repeat")]
    print(f"Seconds under PyMC {pm.__version__}\n\n| call | {' | '.join(heads)} |")
    print("|---" * (len(heads) + 1) + "|", flush=True)
    for name in filter(re.compile(options.pattern).search, CALLS):
        row = [cell for n in options.sizes for cell in cells(name, n, options.seed, options.limit)]
        print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
