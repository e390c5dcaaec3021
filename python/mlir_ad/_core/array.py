"""Concrete arrays and traced ones, and the conversion of what users pass in."""

from __future__ import annotations

import itertools
import math
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES, canonical_dtype
from mlir_ad._core.locations import Location
from mlir_ad._ir import array_functions, errors
from mlir_ad._ir.sizes import DynamicSize, Shape
from mlir_ad._ir.types import ELEMENT_TYPES, ArrayType, DType

if TYPE_CHECKING:
    from mlir_ad._core.dispatch import Primitive

#: An array, a traced array, a scalar, or anything else that `numpy.asarray` takes.
ArrayLike = Any

_CACHE_LINE = 64
_STOP_GRADIENT = "To take the value without its derivative, apply `lax.stop_gradient` first."
_USE_MLIR_AD_JAX = (
    "JAX and its libraries cannot take the traced arrays of mlir_ad. Compile a function that uses "
    "them with `mlir_ad.jax.jit` or `mlir_ad.jax.grad`, or convert it with `mlir_ad.jax.from_jax`."
)


class _CountsTracers(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return super().__instancecheck__(instance) or (
            cls is Array and isinstance(instance, Tracer)
        )


class _Absent:
    """Hides an inherited attribute."""

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError


class Array(np.ndarray, metaclass=_CountsTracers):
    """A NumPy array with `.at[]`, indexing by traced values, and JAX's operators.

    Operators promote dtypes as in JAX, and `x += y` makes a new array. Traced arrays count as
    instances too.
    """

    __module__ = "mlir_ad"
    __slots__ = ()
    weak_type = False
    # A NumPy scalar leaves `scalar * array` to the array only if that has no `__array_ufunc__`.
    # Ufuncs treat its absence like the inherited one.
    __array_ufunc__: Any = _Absent()
    # A masked array views its data as this class, and counts on `+=` to write there.
    _baseclass = np.ndarray

    if TYPE_CHECKING:
        # `mlir_ad.numpy` defines these.
        at: Any
        astype: Any
        __getitem__: Any
        __neg__: Any
        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any
        __truediv__: Any
        __rtruediv__: Any
        __pow__: Any
        __matmul__: Any
        __round__: Any

    def block_until_ready(self) -> Array:
        """Returns the array: every call has finished by the time that it returns."""
        return self


class WeakArray(Array):
    """Made from Python scalars alone, so its dtype gives way to that of other operands."""

    __module__ = "mlir_ad._core.array"
    __slots__ = ()
    __array_priority__ = -1.0
    weak_type = True

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self.view(Array).astype(*args, **kwargs)


class Snapshot(np.ndarray):
    """A copy that no user can reach, and so need not be copied again."""

    __slots__ = ()


class Trace:
    """A transformation in progress. One that starts later is nested in those that are running."""

    _levels = itertools.count()

    def __init__(self, transformation: str) -> None:
        self.transformation = transformation
        self.level = next(self._levels)
        self.is_running = True

    def process(self, primitive: Primitive, operands: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def end(self, error: object) -> None:
        self.is_running = False
        if isinstance(error, TypeError) and _is_refusal_by_jax(error):
            error.add_note(_USE_MLIR_AD_JAX)


def _is_refusal_by_jax(error: TypeError) -> bool:
    """Whether one of our tracers went into JAX, and the error does not say what to do yet."""
    if "jax" not in sys.modules or _USE_MLIR_AD_JAX in getattr(error, "__notes__", ()):
        return False
    is_ours = isinstance(error, errors.TracerArrayConversionError)
    return is_ours or bool(re.search(r"mlir_ad\.[\w.]+Tracer|Traced<\w+\[[\d,]*\]>'", str(error)))


class Tracer:
    """Stands for an array during a transformation. `mlir_ad.numpy` adds the array methods."""

    __slots__ = ("__weakref__", "_location", "_trace", "_type")
    __array_priority__ = 1000.0
    __hash__ = None  # type: ignore[assignment]

    _location: Location
    _trace: Trace
    _type: ArrayType

    @property
    def shape(self) -> Shape:
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def weak_type(self) -> bool:
        return self._type.weak

    def _contents(self) -> np.ndarray | None:
        """The elements, if they exist yet."""
        return None

    def _refuse(self, error: type[Exception], use: str, remedy: str) -> NoReturn:
        check_alive(self)
        raise error(
            f"cannot {use}: this {self._type} array, made at {self._location}, is traced by "
            f"{self._trace.transformation}. {remedy}"
        )

    def _require_contents(self, error: type[Exception], use: str, remedy: str = "") -> np.ndarray:
        check_alive(self)
        contents = self._contents()
        if contents is None:
            static = "If it comes from an argument of `jit`, name that in `static_argnums`."
            self._refuse(error, use, f"Its value is not known yet. {remedy}{static}")
        return contents

    def __bool__(self) -> bool:
        remedy = "Branch with `numpy.where` or `lax.cond`, and loop with `lax.while_loop`. "
        error = errors.TracerBoolConversionError
        return bool(self._require_contents(error, "use it in `if` or `while`", remedy))

    def __index__(self) -> int:
        error = errors.TracerIntegerConversionError
        return self._require_contents(error, "use it as a size or an index").__index__()

    def _for_rounding(self) -> Any:
        """Rounding has no derivative to lose."""
        return self._require_contents(errors.ConcretizationTypeError, "make an integer of it")

    def __int__(self) -> int:
        return int(self._for_rounding())

    def __trunc__(self) -> int:
        return math.trunc(self._for_rounding().item())

    def __floor__(self) -> int:
        return math.floor(self._for_rounding().item())

    def __ceil__(self) -> int:
        return math.ceil(self._for_rounding().item())

    def _refuse_number(self) -> NoReturn:
        error, use = errors.ConcretizationTypeError, "make a Python number of it"
        self._require_contents(error, use)
        remedy = (
            "The number would have no derivative. Compute with `mlir_ad.numpy`, and store with "
            f"`.at[i].set(x)`. {_STOP_GRADIENT}"
        )
        self._refuse(error, use, remedy)

    def __float__(self) -> float:
        self._refuse_number()

    def __complex__(self) -> complex:
        self._refuse_number()

    def item(self, *position: Any) -> Any:
        self._refuse_number()

    def tolist(self) -> Any:
        self._refuse_number()

    def _refuse_array(self, use: str, remedy: str) -> NoReturn:
        has_value = self._contents() is not None
        remedy = f"{remedy} {_STOP_GRADIENT}" if has_value else remedy
        self._refuse(errors.TracerArrayConversionError, use, remedy)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        remedy = (
            "Use the functions of `mlir_ad.numpy`. To index a NumPy array with it, convert that "
            "with `mlir_ad.numpy.asarray` first."
        )
        self._refuse_array("make a NumPy array of it", remedy)

    def __dlpack__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse_array("hand it to another library", "Use `pure_callback` with a custom rule.")

    __dlpack_device__ = __dlpack__

    def __reduce__(self) -> NoReturn:
        self._refuse(
            errors.ConcretizationTypeError, "pickle it", "Return it, and pickle the result."
        )

    def __copy__(self) -> Tracer:
        return self

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self

    def __repr__(self) -> str:
        contents = self._contents()
        return f"Traced<{self._type}>" + ("" if contents is None else f"({contents})")

    def __format__(self, spec: str) -> str:
        contents = self._contents()
        return repr(self) if contents is None else format(np.asarray(contents), spec)

    def __str__(self) -> str:
        return format(self)


def check_alive(tracer: Tracer) -> None:
    if not tracer._trace.is_running:
        raise errors.UnexpectedTracerError(
            f"this {tracer._type} array was made at {tracer._location} under "
            f"{tracer._trace.transformation}, which has ended. It leaked through a global, an "
            "attribute or a container. Return it from the transformed function instead."
        )


def to_operand(x: ArrayLike) -> Any:
    """`x` as a tracer, or as a NumPy array of a supported dtype. It is not copied."""
    kind = type(x)
    if kind is Array or kind is np.ndarray or kind is WeakArray or kind is Snapshot:
        return x if x.dtype in ELEMENT_TYPES else x.astype(canonical_dtype(x.dtype))
    if isinstance(x, Tracer):
        return x
    if scalar_type := PYTHON_SCALAR_TYPES.get(kind):
        try:
            return wrap(np.array(x, scalar_type.dtype), scalar_type.weak)
        except OverflowError:
            if not 0 < x < 2**64:
                raise OverflowError(f"the integer {x} does not fit 64 bits; use a float") from None
            return wrap(np.array(x, np.uint64), weak=True)
    if kind is DynamicSize or isinstance(x, list | tuple):
        return array_functions.numpy["array"](x)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass `x.filled(value)` instead")
    has_dlpack = hasattr(x, "__dlpack__") and not hasattr(x, "__array__")
    converted = np.from_dlpack(x) if has_dlpack else np.asarray(x)
    if converted.dtype.kind in "OSU":
        raise TypeError(f"expected an array or a number, but got {x!r:.80} of type {kind.__name__}")
    return to_operand(converted)


def type_of(operand: Any) -> ArrayType:
    if isinstance(operand, Tracer):
        return operand._type
    dtype = operand.dtype
    return ArrayType(operand.shape, dtype, type(operand) is WeakArray and dtype.kind != "b")


def wrap(array: np.ndarray, weak: bool = False) -> Any:
    return array.view(WeakArray if weak and array.dtype.kind != "b" else Array)


def as_argument(leaf: Any) -> Any:
    """A leaf for a function that runs untraced, where `+=` must still not write to the caller's."""
    return leaf.view(Array) if type(leaf) is np.ndarray else leaf


def snapshot(operand: Any) -> Any:
    """An operand that later writes by the user cannot change."""
    if isinstance(operand, Tracer) or type(operand) is Snapshot:
        return operand
    if type(operand) is WeakArray:
        return operand.copy()
    if operand.nbytes < 64 * _CACHE_LINE:
        return operand.copy().view(Snapshot)
    memory = np.empty(operand.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    copy = Snapshot(operand.shape, operand.dtype, memory, start)
    np.copyto(copy, operand)
    return copy


def release(operand: Any) -> Any:
    """An operand as the user may have it: a concrete array is copied."""
    if isinstance(operand, Tracer):
        check_alive(operand)
        return operand
    return wrap(operand.copy(), type(operand) is WeakArray)


def contents_of(operand: Any) -> np.ndarray | None:
    return operand._contents() if isinstance(operand, Tracer) else operand


def abstract_type(x: Any) -> ArrayType:
    """The type of an array, or of anything with a `shape` and a `dtype`."""
    if isinstance(x, np.ndarray | Tracer) or not (hasattr(x, "shape") and hasattr(x, "dtype")):
        return type_of(to_operand(x))
    return ArrayType(tuple(x.shape), np.dtype(x.dtype), getattr(x, "weak_type", False))
