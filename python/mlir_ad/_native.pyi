from collections.abc import Callable, Sequence
from contextvars import ContextVar
from enum import Enum
from typing import Any

_TypeDescription = tuple[str, list[int] | None]

version: str

class CompileError(ValueError): ...

class TieRule(Enum):
    split = 0
    first = 1
    last = 2

class Stage(Enum):
    simplified = 0
    kernels = 1
    graphviz = 2
    vectorized = 3
    llvm_dialect = 4
    llvm_ir = 5
    assembly = 6

class FunctionDescription:
    name: str
    arguments: list[_TypeDescription]
    results: list[_TypeDescription]

class Compiled:
    function: FunctionDescription
    def profile(self) -> list[tuple[str, str, int, float, float, float, int, float]]: ...

class Source:
    def __init__(
        self,
        text: str | bytes,
        libraries: Sequence[bytes],
        entry: str,
        *,
        ties: TieRule,
        strong_zero: bool,
        optimize: bool,
        check_nans: bool,
        profile: bool,
        cpu: str,
    ) -> None: ...
    def compile(self) -> Compiled: ...
    def compile_dependence(self, linear: Sequence[int], unknown: Sequence[int], /) -> Compiled: ...
    def expose_kinks(
        self, wrt: Sequence[int], suffix: str, /
    ) -> tuple[bytes, list[FunctionDescription], list[tuple[str, str, list[int]]]]: ...
    def find_singularities(self, varied: Sequence[int], /) -> tuple[bool, bool]: ...
    def save(self, path: bytes, triple: str, /) -> None: ...
    def write_bytecode(self) -> bytes: ...
    def print_ir(self, differentiated: bool, /) -> str: ...
    def print_stage(self, stage: Stage, /) -> str: ...
    def infer_result_shapes(self) -> list[list[int]]: ...

class NativeFunction:
    def __init__(
        self,
        compiled: Compiled,
        argument_types: Sequence[Any],
        result_types: Sequence[Any],
        callbacks: Sequence[Any],
        /,
    ) -> None: ...
    def __call__(self, *arguments: Any) -> list[Any]: ...

class Dispatcher:
    def __init__(
        self,
        static_positions: Sequence[int],
        static_names: frozenset[str],
        with_sizes: bool,
        takes_out: bool,
        /,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _serve_library(
        self, flatten: Callable[[Any], Any], arrays: dict[type, Any], contexts: tuple[Any, ...], /
    ) -> None: ...
    def _forget(self) -> None: ...

def load_library(
    contents: bytes, file_name: bytes, suffix: str, /
) -> tuple[bytes, list[FunctionDescription]]: ...
def color_columns(starts: Any, columns: Any, column_count: int, /) -> Any: ...
def run_opt(arguments: Sequence[bytes], /) -> int: ...
def configure_dispatch(
    array_class: type,
    weak_array_class: type,
    flatten: Callable[[Any], Any],
    ambient_trace: ContextVar[Any],
    option_overrides: ContextVar[Any],
    /,
) -> None: ...
def place_results(
    place: Callable[..., Any],
    descriptions: tuple[Any, ...],
    unflatten: Callable[[list[Any]], Any],
    results: list[Any],
    /,
) -> Any: ...
def xla_handler() -> Any: ...
def address_of(function: NativeFunction, /) -> int: ...
def note_options_changed() -> None: ...
def use_scipy_openblas(path: bytes) -> None: ...
def free_idle_memory() -> None: ...
def get_thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
