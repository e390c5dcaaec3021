"""Runs one eval of GradBench against several tools, and prints their times side by side.

compare.py --time 'gradient n=1280000' 'EVAL COMMAND' ours='COMMAND' manual='COMMAND'

The eval validates every answer of the first tool. The others get only the messages that are timed.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import sys

import numpy as np
import optree

TIMING = {"min_runs": 3, "min_seconds": 0.5}


def start(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(shlex.split(command), text=True, **pipes)


def ask(tool, message):
    print(json.dumps(message), file=tool.stdin, flush=True)
    return json.loads(tool.stdout.readline())


def time_each(tools, message):
    """Median times. That of a tool whose output differs from the first's has a question mark."""
    timed, cells, expected = message | {"input": message["input"] | TIMING}, [], None
    for name, tool in tools.items():
        answer = ask(tool, timed)
        if not answer["success"]:
            print(f"{name}: {answer.get('error')}", file=sys.stderr)
            cells.append(f"{name} failed")
            continue
        times = [t["nanoseconds"] for t in answer["timings"] if t["name"] == "evaluate"]
        output = np.array(optree.tree_leaves(answer["output"]), float)
        expected = output if expected is None else expected
        agrees = output.shape == expected.shape and np.allclose(output, expected, 1e-4, 1e-4)
        cells.append(f"{name} {statistics.median(times) / 1e6:.4g} ms{'' if agrees else '?'}")
    return ", ".join(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", required=True, help="a pattern for 'function description'")
    parser.add_argument("eval")
    parser.add_argument("tools", nargs="+", metavar="name=command")
    options = parser.parse_args()
    tools = {name: start(command) for name, command in (t.split("=", 1) for t in options.tools)}
    evaluation, first, verdicts = start(options.eval), next(iter(tools.values())), []
    for message in map(json.loads, evaluation.stdout):
        answer = ask(first, message)
        label = f"{message.get('function')} {message.get('description')}"
        if answer.get("success") is False:
            sys.exit(f"{label}: {answer.get('error')}")
        if message["kind"] == "define":
            tools = {name: tool for name, tool in tools.items() if ask(tool, message)["success"]}
        elif message["kind"] == "analysis":
            verdicts.append(message["valid"])
        elif message["kind"] == "evaluate" and re.fullmatch(options.time, label):
            print(f"{message['module']} {label}: {time_each(tools, message)}", flush=True)
        print(json.dumps(answer), file=evaluation.stdin, flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} answers are valid")
    return int(evaluation.wait() or not verdicts or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
