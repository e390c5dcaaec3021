"""A tool's side of GradBench's protocol: JSON messages, one to a line."""

import json
import sys
import time
import traceback


def measure(call, given):
    """The result of `call`, and the timings of as many runs as the message's input asks for."""
    runs = given if isinstance(given, dict) else {}
    times, total = [], 0
    while len(times) < max(runs.get("min_runs", 1), 1) or total < 1e9 * runs.get("min_seconds", 0):
        start = time.perf_counter_ns()
        result = call()
        times.append(time.perf_counter_ns() - start)
        total += times[-1]
    return result, [{"name": "evaluate", "nanoseconds": each} for each in times]


def serve(tool, define, evaluate):
    """`define` returns a module by its name. `evaluate` returns a function's output and timings."""

    def respond(message):
        try:
            match message["kind"]:
                case "start":
                    return {"tool": tool}
                case "define":
                    define(message["module"])
                    return {"success": True}
                case "evaluate":
                    module = define(message["module"])
                    output, timings = evaluate(module, message["function"], message["input"])
                    return {"success": True, "output": output, "timings": timings}
        except Exception:
            return {"success": False, "error": traceback.format_exc()}
        return {}

    for message in map(json.loads, sys.stdin):
        print(json.dumps({"id": message["id"]} | respond(message)), flush=True)
