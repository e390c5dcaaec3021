"""Times systems beside each other, each in a process of its own.

Results must agree, on two inputs, before anything is timed. The systems then take turns, and a
figure is the median call of the best round.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SETTLE_SECONDS = 0.05  # lets the previous system's worker threads stop spinning

Workload = Callable[..., Any]
#: For each system, the seconds of a `call` and of the `first`.
Row = dict[str, dict[str, float]]


class Prepared(NamedTuple):
    call: Callable[..., Any]
    #: The first call has other floats, so that a result that is merely remembered shows.
    first_args: tuple[Any, ...]
    args: tuple[Any, ...]
    leaves: Callable[[Any], Iterable[Any]]


def load(paths: Iterable[Path]) -> dict[str, tuple[str, Workload]]:
    """Each workload's class and function, by its name."""
    return {
        workload.__name__: (kind, workload)
        for path in paths
        for kind, members in runpy.run_path(str(path))["CLASSES"].items()
        for workload in members
    }


def ask(pipe: Connection, message: str | None) -> Any:
    pipe.send(message)
    answer = pipe.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer


def print_means(speedups: dict[str, float], kinds: dict[str, str]) -> None:
    classes: dict[str, list[float]] = {}
    for name, speedup in speedups.items():
        classes.setdefault(kinds[name], []).append(speedup)
    classes["all"] = list(speedups.values())
    means = ", ".join(f"{kind} {statistics.geometric_mean(s):.2f}x" for kind, s in classes.items())
    print(f"geometric mean over the fastest peer: {means}; worst {min(speedups.values()):.2f}x")


@dataclasses.dataclass
class Benchmark:
    description: str
    systems: str
    workloads: list[Path]
    #: Imports a system, and returns what prepares a workload for it.
    start: Callable[[str], Callable[[Workload], Prepared]]
    #: Whether arrays agree with those of the last system.
    agree: Callable[[list[np.ndarray], list[np.ndarray]], bool]
    rounds: int
    seconds_per_round: float
    #: Pairs of a system and a class that it does not run.
    skipped: frozenset[tuple[str, str]] = frozenset()

    def serve(self, system: str, paths: list[Path], pipe: Connection) -> None:
        """A name sets a workload up, and None times one round of it."""
        prepare, workloads = self.start(system), load(paths)
        pipe.send("ready")
        while True:
            try:
                name = pipe.recv()
            except EOFError:
                return
            try:
                if name:
                    call, first_args, args, leaves = prepare(workloads[name][1])
                    start = time.perf_counter()
                    answer = call(*first_args)
                    first = time.perf_counter() - start
                    arrays = [*leaves(answer), *leaves(call(*args))]
                    pipe.send((first, [np.array(np.asarray(x)) for x in arrays]))
                    continue
                times, end = [], time.perf_counter() + self.seconds_per_round
                while (start := time.perf_counter()) < end or len(times) < 2:
                    call(*args)
                    times.append(time.perf_counter() - start)
                pipe.send(statistics.median(times))
            except Exception as error:
                pipe.send(RuntimeError(f"{system}: {type(error).__name__}: {str(error)[:200]}"))

    def spawn(self, system: str, paths: list[Path]) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        context.Process(target=self.serve, args=(system, paths, theirs), daemon=True).start()
        theirs.close()
        try:
            ours.recv()
        except EOFError:
            sys.exit(f"{system} did not start")
        return ours

    def measure(self, name: str, pipes: dict[str, Connection], round_count: int) -> Row:
        answers = {system: ask(pipe, name) for system, pipe in pipes.items()}
        last, (_, reference) = list(answers.items())[-1]
        types = [(x.shape, x.dtype) for x in reference]
        for system, (_, arrays) in answers.items():
            if [(x.shape, x.dtype) for x in arrays] != types or not self.agree(arrays, reference):
                raise RuntimeError(f"{system}: differs from {last}")
        rounds: dict[str, list[float]] = {system: [] for system in pipes}
        for _ in range(round_count):
            for system, pipe in pipes.items():
                time.sleep(SETTLE_SECONDS)
                rounds[system].append(ask(pipe, None))
        return {s: {"call": min(rounds[s]), "first": answers[s][0]} for s in pipes}

    def parse_options(self) -> argparse.Namespace:
        parser = argparse.ArgumentParser(description=self.description)
        parser.add_argument("names", nargs="*", help="workloads or classes; all by default")
        parser.add_argument("--systems", default=self.systems)
        parser.add_argument("--workloads", type=Path, nargs="+", default=self.workloads)
        parser.add_argument("--rounds", type=int, default=self.rounds)
        parser.add_argument("--json", type=Path, help="also write the seconds measured here")
        return parser.parse_args()

    def main(self) -> int:
        options = self.parse_options()
        kinds = {
            name: kind
            for name, (kind, _) in load(options.workloads).items()
            if not options.names or {name, kind} & set(options.names)
        }
        cache = tempfile.TemporaryDirectory()  # first calls are timed cold
        os.environ["MLIR_AD_CACHE_DIR"] = cache.name
        pipes = {s: self.spawn(s, options.workloads) for s in options.systems.split(",")}

        heading = "".join(f"{system:>19}" for system in pipes)
        print(f"{'us a call (first call, s)':<33}{heading}  speed-up")
        results, speedups = {}, {}
        for name, kind in kinds.items():
            running = {s: pipe for s, pipe in pipes.items() if (s, kind) not in self.skipped}
            line = f"{kind:<10}{name:<23}"
            try:
                row = results[name] = self.measure(name, running, options.rounds)
            except RuntimeError as error:
                print(f"{line}FAILED {error}", flush=True)
                continue
            cells = {s: f"{r['call'] * 1e6:.1f} ({r['first']:.2f})" for s, r in row.items()}
            line += "".join(f"{cells.get(system, '-'):>19}" for system in pipes)
            if "mlir_ad" in row and len(row) > 1:
                speedups[name] = fastest_peer(row) / row["mlir_ad"]["call"]
                line += f"{speedups[name]:>9.2f}x"
            print(line, flush=True)

        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
        if speedups:
            print_means(speedups, kinds)
        return int(len(results) < len(kinds) or not kinds)


def fastest_peer(row: Row, figure: str = "call") -> float:
    return min(figures[figure] for system, figures in row.items() if system != "mlir_ad")
