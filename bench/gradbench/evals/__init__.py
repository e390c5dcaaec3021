import numpy as np

import mlir_ad as ad


class Task:
    """What is timed is `function(*arguments)`. `encode` makes the protocol's output of it."""

    def __init__(self, function, *arguments, encode=lambda result: result):
        self.function, self.arguments, self.encode = ad.jit(function), arguments, encode


def floats(given, *names):
    return [np.array(given[name], float) for name in names]
