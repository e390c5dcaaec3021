"""A tool for GradBench: answers the messages of its JSON protocol, one to a line.

Each module of `evals` has, for each function of that eval, one that takes the message's input and
returns a `Task`.
"""

import argparse
import importlib
import json
import sys
import time
import traceback

import mlir_ad as ad


def evaluate(module, function, given):
    task = getattr(importlib.import_module(f"evals.{module}"), function)(given)
    runs = given if isinstance(given, dict) else {}
    task.function.lower(*task.arguments).compile()
    times, total = [], 0
    while len(times) < max(runs.get("min_runs", 1), 1) or total < 1e9 * runs.get("min_seconds", 0):
        start = time.perf_counter_ns()
        result = task.function(*task.arguments)
        times.append(time.perf_counter_ns() - start)
        total += times[-1]
    return {
        "output": ad.tree.map(lambda x: x.tolist(), task.encode(result)),
        "timings": [{"name": "evaluate", "nanoseconds": each} for each in times],
    }


def respond(message):
    try:
        match message["kind"]:
            case "start":
                return {"tool": "mlir-ad"}
            case "define":
                importlib.import_module(f"evals.{message['module']}")
                return {"success": True}
            case "evaluate":
                return {"success": True} | evaluate(
                    message["module"], message["function"], message["input"]
                )
    except Exception:
        return {"success": False, "error": traceback.format_exc()}
    return {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multithreaded", action="store_true", help="use every core, and not one")
    if not parser.parse_args().multithreaded:
        ad.config.update("threads", 1)
    for message in map(json.loads, sys.stdin):
        print(json.dumps({"id": message["id"]} | respond(message)), flush=True)


if __name__ == "__main__":
    main()
