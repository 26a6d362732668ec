"""Compilation of Numba kernels: on first use, once, and cached on disk where a directory is writable."""

import gc
import inspect
import logging
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial, wraps
from pathlib import Path
from subprocess import DEVNULL
from types import FunctionType
from typing import Annotated, Any, get_type_hints

import numpy as np
from numba import config, njit, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import overload_method

from gaussmix.compute.pipeline import EntryCompiler, RecoveringCache, Subroutine, SubroutineCompiler
from gaussmix.compute.threads import get_thread_count

# An entry point's annotations are its one compiled signature. Writable arrays are accepted as read-only ones.
Vector = Annotated[np.ndarray, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[np.ndarray, types.Array(types.float64, 2, "C", readonly=True)]
Stack = Annotated[np.ndarray, types.Array(types.float64, 3, "C", readonly=True)]
Indices = Annotated[np.ndarray, types.Array(types.int64, 1, "C", readonly=True)]
IndexMatrix = Annotated[np.ndarray, types.Array(types.int64, 2, "C", readonly=True)]
Strided64 = Annotated[np.ndarray, types.Array(types.float64, 2, "A", readonly=True)]
Strided32 = Annotated[np.ndarray, types.Array(types.float32, 2, "A", readonly=True)]
OutVector = Annotated[np.ndarray, types.float64[::1]]
OutMatrix = Annotated[np.ndarray, types.float64[:, ::1]]
OutStack = Annotated[np.ndarray, types.float64[:, :, ::1]]
OutIndices = Annotated[np.ndarray, types.int64[::1]]
OutFlags = Annotated[np.ndarray, types.uint8[:, ::1]]
Vector32 = Annotated[np.ndarray, types.Array(types.float32, 1, "C", readonly=True)]
Matrix32 = Annotated[np.ndarray, types.Array(types.float32, 2, "C", readonly=True)]
Stack32 = Annotated[np.ndarray, types.Array(types.float32, 3, "C", readonly=True)]
OutVector32 = Annotated[np.ndarray, types.float32[::1]]
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}

# Full fastmath would assume away the -inf of a zero weight.
_OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILE_SCRIPT = (
    "import importlib, sys; _, module, name, *sys.path[:] = sys.argv; "
    "getattr(importlib.import_module(module), name).get_address()"
)

type Kernel = Callable[..., Any]


class _CompilationListener(event.Listener):
    """Logs once why the first call is slow."""

    has_logged = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_logged and started.data["dispatcher"].py_func.__module__.startswith("gaussmix."):
            self.has_logged = True
            logging.getLogger("gaussmix").warning("gaussmix is compiling for this processor; later runs skip this.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())


@cache
def _hash_directory(directory: Path) -> int:
    """A checksum of every module in `directory` that defines kernels or intrinsics."""
    sources = [path.read_bytes() for path in sorted(directory.glob("*.py"))]
    return zlib.crc32(b"".join(source for source in sources if b"compute.jit" in source or b"llvmlite" in source))


def _hash_kernel_sources(function: FunctionType) -> str:
    """The directories are its own, those of the subroutines that its module imports, and that of the intrinsics."""
    subroutines = [value.py_func for value in function.__globals__.values() if type(value) is Subroutine]
    paths = [__file__, *(kernel.__code__.co_filename for kernel in (function, *subroutines))]
    return f"{sum(map(_hash_directory, {Path(path).parent for path in paths})):x}"


def compile_kernel(function: Kernel, **options: object) -> Any:
    """Compile `function` for whatever argument types arrive."""
    assert isinstance(function, FunctionType)
    # Numba's cache notices changes only in the defining file; the checksum ties it to the kernels that it calls.
    function.__qualname__ = f"{function.__name__}_{_hash_kernel_sources(function)}"
    dispatcher = njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # no directory is writable
        dispatcher._cache = RecoveringCache(function)
    return dispatcher


_SUBROUTINE_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}


def compile_subroutine(function: Kernel, **options: bool) -> Kernel:
    """Compile a function that allocates nothing and that only compiled code calls, which keeps compilation short."""
    target_options = _SUBROUTINE_OPTIONS | options | {"nopython": True}
    return Subroutine(function, targetoptions=target_options, pipeline_class=SubroutineCompiler)


def compile_methods[Record: type](record: Record) -> Record:
    """Make the methods of a named tuple subroutines, so that one function can serve it and a class in Python."""

    def register_method(method: FunctionType) -> None:
        @overload_method(
            types.BaseNamedTuple,
            method.__name__,
            jit_options=_SUBROUTINE_OPTIONS | {"pipeline_class": SubroutineCompiler},
        )
        @wraps(method)
        def select_method(self: types.BaseNamedTuple, *_: object) -> Kernel | None:
            return method if self.instance_class is record else None

    for value in vars(record).values():
        if isinstance(value, FunctionType) and value.__module__ == record.__module__:
            register_method(value)
    return record


compile_inline = partial(compile_subroutine, forceinline=True)


def instantiate_kernel(function: Kernel, variant: str, replacements: dict[str, object]) -> Kernel:
    """Copy `function` and the subroutines that it calls, with the global names in `replacements` bound anew."""

    @cache
    def copy_subroutine(subroutine: Dispatcher) -> Kernel:
        is_inline = subroutine.targetoptions.get("forceinline", False)
        return compile_subroutine(copy_function(subroutine.py_func), forceinline=is_inline)

    def copy_function(original: Kernel) -> Kernel:
        namespace = original.__globals__ | replacements
        for name in original.__code__.co_names:
            if isinstance(namespace.get(name), Dispatcher):
                namespace[name] = copy_subroutine(namespace[name])
        copied = FunctionType(original.__code__, namespace)
        copied.__name__ = copied.__qualname__ = f"{original.__name__}_{variant}"
        copied.__annotations__ = original.__annotations__
        return copied

    return copy_function(function)


class EntryPoint:
    """A kernel that Python calls. It is compiled, or loaded from the cache, on first use."""

    def __init__(self, function: Kernel, annotations: dict[str, object]) -> None:
        self._function, self._annotations = function, annotations
        self._compiled: Kernel | None = None
        self._address, self._is_requested = 0, False
        self._compiler: subprocess.Popen[bytes] | None = None

    def __call__(self, *arguments: object) -> Any:
        return (self._compiled or self._compile())(*arguments)

    def get_address(self) -> int:
        """For the functions of `calls.py`."""
        if self._compiled is None:
            self._compile()
        return self._address

    def compile_in_background(self) -> None:
        """Unless it is cached, let another process compile it into the cache, while this one compiles other kernels.

        That process runs to its end even if this one needs no result, so that the next run does not start another.
        """
        if self._compiled or self._is_requested:
            return
        self._is_requested = True
        cache, is_python = self._dispatcher._cache, Path(sys.executable or "").name.lower().startswith("python")
        if is_python and get_thread_count() > 1 and isinstance(cache, RecoveringCache) and cache.is_empty:
            command = [
                sys.executable,
                "-P",
                "-c",
                _COMPILE_SCRIPT,
                self._function.__module__,
                self._function.__name__,
                *sys.path,
            ]
            with suppress(OSError):
                self._compiler = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)

    @cached_property
    def _dispatcher(self) -> Any:
        return compile_kernel(self._function, _nrt=False, pipeline_class=EntryCompiler)

    def _compile(self) -> Kernel:
        if self._compiler:
            self._compiler.wait()
        with global_compiler_lock, _speed_up_compilation():
            if self._compiled is None:
                hints = get_type_hints(self._function, include_extras=True) | self._annotations
                signature = tuple(_get_numba_type(hints[name]) for name in inspect.signature(self._function).parameters)
                unchecked = self._dispatcher.compile(signature)
                self._dispatcher.disable_compile()
                result = self._dispatcher.overloads[signature]
                self._address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
                has_tuple = any(isinstance(argument, types.BaseTuple) for argument in signature)
                self._compiled = unchecked if has_tuple else self._dispatcher
        return self._compiled


def compile_entry_point(function: Kernel, **annotations: object) -> EntryPoint:
    """Compile for the annotated types alone, so that layouts and write flags cause no second compilation.

    `annotations` replace those of the function. Numba cannot convert the fields of a named tuple, so a function that
    takes one is called without type checks: its caller must pass exactly the annotated dtypes and layouts.
    """
    return EntryPoint(function, annotations)


@contextmanager
def _speed_up_compilation() -> Iterator[None]:
    """Disable garbage collection, and the vectorization of loops that the kernels leave scalar on purpose."""
    was_collecting, was_vectorizing = gc.isenabled(), config.LOOP_VECTORIZE
    gc.disable()
    config.LOOP_VECTORIZE = False
    try:
        yield
    finally:
        config.LOOP_VECTORIZE = was_vectorizing
        if was_collecting:
            gc.enable()


def _get_numba_type(annotation: Any) -> types.Type:
    if hasattr(annotation, "_fields"):
        fields = get_type_hints(annotation, include_extras=True).values()
        return types.BaseTuple.from_types([_get_numba_type(field) for field in fields], annotation)
    return annotation.__metadata__[0] if hasattr(annotation, "__metadata__") else _SCALAR_TYPES[annotation]
