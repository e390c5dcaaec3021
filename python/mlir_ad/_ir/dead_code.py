"""Removes the ops that nothing needs from a finished function."""

import collections
import dataclasses
import re

from mlir_ad._ir.function import Function

_VALUE = re.compile(r"%v\w+")
_STRING = re.compile(r'"[^"]*"')
#: A function that an op names may have effects too.
_EFFECT = re.compile(r"^(func\.call|cf\.assert)|@", re.MULTILINE)


def _definitions(lines: list[str]) -> list[slice]:
    """The lines of each op that has results. An op comes before those in its regions.

    Emitters break the line of an op only inside its braces.
    """
    depths = [0]
    for line in lines:
        code = _STRING.sub("", line)
        depths.append(depths[-1] + code.count("{") - code.count("}"))
    starts = (i for i, line in enumerate(lines) if line.startswith("%v"))
    return [slice(i, depths.index(depths[i], i + 1)) for i in starts]


def without_dead_code(function: Function) -> Function:
    """The passes check every op on a linear value, whether or not a result needs it."""
    lines = function.body.split("\n")
    mentions = collections.Counter(_VALUE.findall(" ".join([function.body, *function.results])))
    for op in reversed(_definitions(lines)):
        text = "\n".join(lines[op])
        results = _VALUE.findall(text.partition(" = ")[0])
        if all(mentions[name] == 1 for name in results) and not _EFFECT.search(text):
            mentions.subtract(_VALUE.findall(text))
            lines[op] = [""] * (op.stop - op.start)
    return dataclasses.replace(function, body="\n".join(filter(None, lines)))
