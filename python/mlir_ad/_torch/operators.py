"""What the schemas of ATen's ops tell: their arguments, their kinds and their relatives."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from mlir_ad._torch import rules  # noqa: F401 (fills the table)
from mlir_ad._torch.decompositions import OUR_DECOMPOSITIONS
from mlir_ad._torch.table import RULES, words

aten = torch.ops.aten

#: The types of the results tell these, or they make no difference to a value.
_WITHOUT_MEANING = words(
    "device dtype implicit layout memory_format non_blocking pin_memory sparse_grad"
)
#: These read nothing of their tensor but its type.
SHAPED_LIKE = words(
    "empty_like fill full_like new_empty new_empty_strided new_full new_ones new_zeros "
    "ones_like zero zeros_like"
)
#: These draw from a distribution that no tensor's elements affect.
_DRAWS = words(
    "bernoulli.p bernoulli_.float cauchy_ exponential_ geometric_ log_normal_ "
    "normal.float_float normal_ rand rand_like randint randint_like.default "
    "randint_like.low_dtype randn randn_like random_ randperm uniform_"
)
_QUERIES = words(
    "device dim is_contiguous is_non_overlapping_and_dense is_same_size "
    "is_strides_like_format layout numel size storage_offset stride sym_is_contiguous "
    "sym_numel sym_size sym_storage_offset sym_stride _assert_tensor_metadata"
)


def short_name(op: Any) -> str:
    name: str = op.overloadpacket.__name__
    return name if op.namespace in ("aten", "prim") else f"{op.namespace}.{name}"


def _find(op: Any, names: Any) -> str | None:
    candidates = f"{short_name(op)}.{op._overloadname}", short_name(op)
    return next((name for name in candidates if name in names), None)


@functools.cache
def rule_name(op: Any) -> str | None:
    return None if op._schema.is_mutable else _find(op, RULES)


def is_draw(op: Any) -> bool:
    return _find(op, _DRAWS) is not None and not written_outs(op)


def is_query(op: Any) -> bool:
    return short_name(op) in _QUERIES


@functools.cache
def is_composite(op: Any) -> bool:
    """Whether autograd sees the ops that it is made of, and not the op itself."""
    return bool(op._can_decompose())


def decomposition(op: Any) -> Callable[..., Any] | None:
    return OUR_DECOMPOSITIONS.get(op) or decomposition_table.get(op)


def rule_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """By name, with the defaults. None if the rule would overlook one that matters."""
    rule, found = RULES[rule_name(op) or ""], {}
    for position, declared in enumerate(op._schema.arguments):
        default = declared.default_value
        value = args[position] if position < len(args) else kwargs.get(declared.name, default)
        is_first = position == 0 and declared.name in ("self", "input")
        name = "x" if is_first else declared.name
        if is_first and short_name(op) in SHAPED_LIKE:
            continue
        if name not in _WITHOUT_MEANING and rule.takes(name):
            found[name] = value
        elif name not in _WITHOUT_MEANING and value is not default and value != default:
            return None
    return found


def written_outs(op: Any) -> list[str]:
    return [x.name for x in op._schema.arguments if x.is_out]


def _signature(op: Any) -> list[tuple[str, str]]:
    return [(x.name, str(x.type)) for x in op._schema.arguments if not x.is_out]


@functools.cache
def without_mutation(op: Any) -> Any:
    """The op that returns what `op` writes to its first argument or to `out`, or None."""
    name = op.overloadpacket.__name__
    if not written_outs(op):
        name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(aten, name, None) if op.namespace == "aten" else None
    overloads = [getattr(packet, x) for x in packet.overloads()] if packet else []
    pure = (x for x in overloads if not x._schema.is_mutable)
    return next((x for x in pure if _signature(x) == _signature(op)), None)


@functools.cache
def for_one_tensor(op: Any) -> Callable[..., Any] | None:
    """What an op on lists, as optimizers use them, does to each of their tensors."""
    name = short_name(op)
    if not name.startswith("_foreach_") or written_outs(op):
        return None
    name = name.removeprefix("_foreach_")
    if name.startswith("addc"):
        packet = getattr(aten, name)
        with_factor = lambda x, a, b, value=1: packet(x, a, b, value=value)  # noqa: E731
        return None if op._overloadname == "Tensor" else with_factor
    return getattr(aten, {"norm": "linalg_vector_norm"}.get(name, name), None)
