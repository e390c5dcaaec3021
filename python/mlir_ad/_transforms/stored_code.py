"""Python functions inside a pickle. Their bytecode runs only on the Python that wrote it."""

import dis
import functools
import importlib.util
import io
import opcode
import pickle
import platform
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

#: The version of the bytecode, or None if that was not recorded, and the pickle.
Pickled = tuple[bytes | None, bytes]


def dump(fun: Callable[..., Any]) -> Pickled:
    if isinstance(fun, StoredCode) and fun.pickled:
        return fun.pickled
    return importlib.util.MAGIC_NUMBER, cloudpickle.dumps(fun)


def _decodes_here(code: bytes) -> bool:
    """Whether this Python reads the bytes as known instructions, each with its empty caches.

    Every release since 3.11 has changed the numbers or the cache sizes of common instructions.
    """
    sizes: Any = vars(opcode)["_inline_cache_entries"]
    position = 0
    while position < len(code):
        name = dis.opname[code[position]]
        if name not in dis.opmap or name == "CACHE" or name.startswith("INSTRUMENTED"):
            return False
        caches = sizes.get(name, 0) if isinstance(sizes, dict) else sizes[code[position]]
        start, position = position + 2, position + 2 + 2 * caches
        if any(code[start:position]):
            return False
    return position == len(code) and dis.opmap["RESUME"] in code[::2]


class _Unpickler(pickle.Unpickler):
    """Checks bytecode before it becomes a code object, since running foreign bytecode crashes."""

    def __init__(self, name: str, pickled: Pickled) -> None:
        self._name, self._version = name, pickled[0]
        super().__init__(io.BytesIO(pickled[1]))

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_builtin_type":
            return lambda kind: self._make_code if kind == "CodeType" else found(kind)
        return found

    def _make_code(self, *fields: Any) -> types.CodeType:
        if self._version is None:
            fits = _decodes_here(next(field for field in fields if isinstance(field, bytes)))
        else:
            fits = self._version == importlib.util.MAGIC_NUMBER
        if not fits:
            raise TypeError(
                f"the Python code of {self._name} was pickled by another version of Python than "
                f"{platform.python_version()}, and cannot run here. Its compiled forms still work, "
                "unless they call back into Python. Call or lower it with each shape before you "
                "pickle it, or define it in a module that both sides import."
            )
        return types.CodeType(*fields)


class StoredCode:
    """Stands for a Python function, which is unpickled when it is first called."""

    def __init__(self, name: str, pickled: Pickled | None) -> None:
        self.__name__, self.pickled = name, pickled

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        if self.pickled is None:
            raise TypeError(
                f"{self.__name__} was pickled without its Python function, so it cannot be "
                "transformed, and takes only the shapes and dtypes that it had been called with"
            )
        return _Unpickler(self.__name__, self.pickled).load()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)
