"""mlir-ad as a tool for GradBench.

Each module of `evals` has, for each function of that eval, one that takes the message's input and
returns a `Task`.
"""

import argparse
import importlib
from functools import partial

import mlir_ad as ad
from protocol import measure, serve


def evaluate(module, function, given):
    task = getattr(module, function)(given)
    task.function.lower(*task.arguments).compile()
    result, timings = measure(partial(task.function, *task.arguments), given)
    return ad.tree.map(lambda x: x.tolist(), task.encode(result)), timings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multithreaded", action="store_true", help="use every core, and not one")
    if not parser.parse_args().multithreaded:
        ad.config.update("threads", 1)
    serve("mlir-ad", lambda name: importlib.import_module(f"evals.{name}"), evaluate)


if __name__ == "__main__":
    main()
