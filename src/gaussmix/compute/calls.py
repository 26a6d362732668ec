"""Calls from compiled code to other entry points and to the operating system, and counters that threads share."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gaussmix.compute.jit import Kernel

if sys.platform == "win32":
    _yield_function = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_function = ctypes.CDLL(None).sched_yield
binding.add_symbol("gaussmix_yield", ctypes.cast(_yield_function, ctypes.c_void_p).value)
yield_processor: Kernel = types.ExternalFunction("gaussmix_yield", types.intc())


@intrinsic
def get_reference(_: Any, value: Any) -> Any:
    """A pointer to a copy of `value` on the caller's stack. Passing a large tuple by value is slow to compile."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.data_model_manager[value].as_data(builder, values[0]))

    return types.CPointer(value)(value), emit


@intrinsic
def dereference(_: Any, pointer: Any) -> Any:
    """`pointer[0]`, which Numba cannot do for a tuple that holds a bool."""
    return pointer.dtype(pointer), lambda context, builder, _, values: context.unpack_value(
        builder, pointer.dtype, values[0]
    )


@intrinsic
def view_array(_: Any, pointer: Any, shape: Any) -> Any:
    """A contiguous array on the memory at `pointer`, as the argument of an entry point."""
    array_type = types.Array(pointer.dtype, len(shape), "C")

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        array, extents = context.make_array(array_type)(context, builder), cgutils.unpack_tuple(builder, values[1])
        strides = [context.get_constant(types.intp, pointer.dtype.bitwidth // 8)]
        for extent in extents[:0:-1]:
            strides.insert(0, builder.mul(strides[0], extent))
        context.populate_array(
            array, data=values[0], shape=extents, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return array_type(pointer, shape), emit


def _define_call(return_type: types.Type) -> Kernel:
    @intrinsic
    def call_address(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            convention, argument_types = context.call_conv, tuple(arguments)
            pointer_type = convention.get_function_type(return_type, argument_types).as_pointer()
            function, unpacked = builder.inttoptr(values[0], pointer_type), cgutils.unpack_tuple(builder, values[1])
            return convention.call_function(builder, function, return_type, argument_types, unpacked)[1]

        return return_type(types.intp, arguments), emit

    return call_address


# These take the result of `EntryPoint.get_address` and a tuple of arguments. The callee is not compiled again.
call_procedure, call_predicate = _define_call(types.none), _define_call(types.boolean)


def _define_atomic(operation: str) -> Kernel:
    @intrinsic
    def modify_counter(_: Any, counter: Any, operand: Any) -> Any:
        def emit(_: Any, builder: ir.IRBuilder, __: Any, values: Any) -> Any:
            return builder.atomic_rmw(operation, values[0], values[1], "seq_cst")

        return types.int64(counter, types.int64), emit

    return modify_counter


# These take a pointer to an int64 and an operand, and return the previous value.
add_atomically, exchange_atomically = _define_atomic("add"), _define_atomic("xchg")


@intrinsic
def load_atomically(_: Any, counter: Any) -> Any:
    return types.int64(counter), lambda _, builder, __, values: builder.load_atomic(values[0], "seq_cst", 8)
