"""Changes to Numba's compiler and cache, which shorten the first run. They use its internals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from llvmlite.binding import ModuleRef
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher

_HOT_PACKAGE = "gaussmix.compute.cpu"  # only the E-step's subroutines gain from being inlined and unrolled
_UNUSED_PASSES = {
    "with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function", "inline_inlinables",
    "find_literally", "literal_unroll", "LiteralPropagation", "inline_overloads", "nopython_rewrites",
}  # fmt: skip


class RecoveringCache(FunctionCache):
    """A cache whose damaged or unwritable files cost only a compilation."""

    @property
    def is_empty(self) -> bool:
        with suppress(Exception):
            return not self._cache_file._load_index()
        return True

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # decoding a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # saving reads the index too, which may be both damaged and unwritable
            super().save_overload(signature, compiled)


class _EntryLibrary(JITCodeLibrary):
    """Links each subroutine once and optimizes once. Numba's earlier passes serve reference counts, which it lacks."""

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        for linked in library, *getattr(library, "callees", ()):
            super().add_linking_library(linked)

    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _SubroutineLibrary(_EntryLibrary):
    """LLVM IR that is only linked into entry points. Numba would optimize it and emit code at every call depth."""

    def __init__(self, codegen: object, function: Callable[..., Any]) -> None:
        super().__init__(codegen, function.__qualname__)
        self.callees: dict[JITCodeLibrary, None] = {}  # an ordered set
        self._is_compact = not function.__module__.startswith(_HOT_PACKAGE)

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        self.callees |= {library: None} | getattr(library, "callees", {})

    def _optimize_functions(self, module: ModuleRef) -> None:
        super()._optimize_functions(module)
        for function in module.functions if self._is_compact else ():
            if not function.is_declaration:
                function.add_function_attribute("optsize")
                function.add_function_attribute("noinline")

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        """Without the passes for closures, array expressions and other constructs that kernels do not use."""
        (manager,) = super().define_pipelines()
        manager.passes = [entry for entry in manager.passes if entry[0]._name not in _UNUSED_PASSES]
        manager.finalize()
        return [manager]


class EntryCompiler(_KernelCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> object:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class SubroutineCompiler(_KernelCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> object:
        context = self.state.targetctx
        self.state.library = _SubroutineLibrary(context.codegen(), function)
        # A subroutine's executable, which must be a builtin, is only the unique key under which callers find its IR.
        self.state.targetctx = context.subtarget(get_executable=lambda *_: object().__dir__)
        return super().compile_extra(function)


class Subroutine(CPUDispatcher):
    def get_call_template(self, arguments: Sequence[types.Type], keywords: object) -> object:
        """Numba would compile the function again for each literal argument."""
        return super().get_call_template([types.unliteral(argument) for argument in arguments], keywords)
