"""Explicit vectors for Numba, which LLVM lowers to AVX-512, AVX2 or NEON as the processor allows.

A `Strip` is `BANDS` registers of float64 or of float32 values. `LANES` and `STRIP` count the float64 values in a
register and in a strip; twice as many float32 values fit. An operation takes its dtype from its first strip or pointer.
Strips take + - * / with each other and with scalars. Memory is reached through plain pointers.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Strip = Any  # these two exist only in compiled code
Pointer = Any

_features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _features else 4 if "+avx" in _features else 2
BANDS = 2 if LANES == 4 else 4  # 4 x BANDS sums should fit in the registers, of which AVX2 has only 16
STRIP = LANES * BANDS
SQUARE_SIZE = LANES  # the rows and columns that `transpose_square` copies, for either dtype

_DOUBLE, _FLOAT, _INT32, _INT64 = ir.DoubleType(), ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _get_strip_type(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, STRIP if element == _DOUBLE else 2 * STRIP)


class _StripType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Strip{dtype.bitwidth}")


@register_model(_StripType)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, strip_type: _StripType) -> None:
        super().__init__(manager, strip_type, _get_strip_type(_DOUBLE if strip_type.dtype.bitwidth == 64 else _FLOAT))


_strip, _pointer, _index = _StripType, types.CPointer, types.intp  # in a signature, the classes stand for either dtype


def _shuffle(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, indices: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(indices))(list(indices)))


def _repeat(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
    return _shuffle(builder, single, single, [0] * count)


def _convert(builder: ir.IRBuilder, value: ir.Value, element: ir.Type) -> ir.Value:
    """A floating-point scalar or vector in another precision."""
    target = ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element
    return (builder.fpext if element == _DOUBLE else builder.fptrunc)(value, target)


def _broadcast(builder: ir.IRBuilder, value: ir.Value | float, vector_type: ir.VectorType) -> ir.Value:
    if isinstance(value, float):
        return vector_type([value] * vector_type.count)
    if isinstance(value.type, ir.VectorType):
        return value
    return _repeat(builder, _convert(builder, value, vector_type.element), vector_type.count)


def _load(builder: ir.IRBuilder, pointer: ir.Value, count: int, offset: ir.Value = None) -> ir.Value:
    address = pointer if offset is None else builder.gep(pointer, [offset])
    return builder.load(builder.bitcast(address, ir.VectorType(pointer.type.pointee, count).as_pointer()), align=4)


def _store(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> None:
    assert pointer.type.pointee == vector.type.element
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def _count_lanes(pointer: ir.Value) -> int:
    return _get_strip_type(pointer.type.pointee).count // BANDS


def _concatenate(builder: ir.IRBuilder, bands: list[ir.Value]) -> ir.Value:
    while len(bands) > 1:
        pairs = zip(bands[::2], bands[1::2], strict=True)
        bands = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return bands[0]


def _multiply_add(builder: ir.IRBuilder, x: ir.Value, y: ir.Value | float, z: ir.Value | float) -> ir.Value:
    product = builder.fmul(x, _broadcast(builder, y, x.type), flags=["contract"])
    return builder.fadd(product, _broadcast(builder, z, x.type), flags=["contract"])


def _evaluate_polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: list[float]) -> ir.Value:
    value = _broadcast(builder, coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        value = _multiply_add(builder, value, x, coefficient)
    return value


def _define_intrinsic(
    return_type: Any, *argument_types: Any, default_dtype: types.Float = types.float64
) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function for compiled code; a scalar may stand for a strip."""

    def define(emit: Callable[..., Any]) -> Any:
        def resolve_signature(*given: Any) -> Any:
            dtype = next((g.dtype for g in given if isinstance(g, _strip | _pointer)), default_dtype)

            def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
                vector_type = context.get_value_type(_strip(dtype))
                pairs = zip(argument_types, values, strict=True)
                operands = [_broadcast(builder, v, vector_type) if kind is _strip else v for kind, v in pairs]
                return emit(builder, *operands) or context.get_dummy_value()

            kinds = [
                g if isinstance(g, _strip | _pointer) else dtype if kind is _strip else kind
                for kind, g in zip(argument_types, given, strict=True)
            ]
            return (return_type(dtype) if return_type in (_strip, _pointer) else return_type)(*kinds), lower

        by_arity = (
            lambda _, a: resolve_signature(a),
            lambda _, a, b: resolve_signature(a, b),
            lambda _, a, b, c: resolve_signature(a, b, c),
            lambda _, a, b, c, d: resolve_signature(a, b, c, d),
            lambda _, a, b, c, d, e: resolve_signature(a, b, c, d, e),
        )
        return intrinsic(by_arity[len(argument_types) - 1])

    return define


def _resolve_arithmetic(x: types.Type, y: types.Type) -> types.Type | None:
    return x if isinstance(x, _strip) and (y == x or isinstance(y, types.Float)) else None


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: _resolve_arithmetic)
    for right in _StripType, types.Float:
        lower_builtin(symbol, _StripType, right)(
            lambda _, builder, __, xy: getattr(builder, instruction)(
                xy[0], _broadcast(builder, xy[1], xy[0].type), flags=["contract"]
            )
        )


for _symbol, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_arithmetic(_symbol, _instruction)

type_callable(operator.add)(
    lambda _: lambda x, y: x if isinstance(x, _pointer) and isinstance(y, types.Integer) else None
)
lower_builtin(operator.add, types.CPointer, types.Integer)(lambda _, builder, __, xy: builder.gep(xy[0], [xy[1]]))


@intrinsic
def get_pointer(_: Any, array: Any) -> Any:
    """A pointer to an array's first element."""
    signature = _pointer(array.dtype)(array)
    return signature, lambda context, builder, _, values: context.make_array(array)(context, builder, values[0]).data


@_define_intrinsic(_index, _index, _index)
def choose_smaller(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """`min` of two integers. The builtin is compiled as a function of its own in every process."""
    return builder.select(builder.icmp_signed("<", x, y), x, y)


@_define_intrinsic(_pointer, _pointer)
def align_pointer(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """The next cache-line boundary: a load that straddles two lines costs double."""
    address = builder.add(builder.ptrtoint(pointer, _INT64), _INT64(63))
    return builder.inttoptr(builder.and_(address, _INT64(-64)), pointer.type)


@_define_intrinsic(types.void, _pointer)
def prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Prefetch a cache line into L2. The address need not be valid."""
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *map(_INT32, (0, 2, 1))]
    )


splat = _define_intrinsic(_strip, _strip)(lambda _, value: value)
splat_float32 = _define_intrinsic(_strip, _strip, default_dtype=types.float32)(lambda _, value: value)


@_define_intrinsic(_strip, _pointer)
def load(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return _load(builder, pointer, _count_lanes(pointer) * BANDS)


@_define_intrinsic(types.void, _pointer, _strip)
def store(builder: ir.IRBuilder, pointer: ir.Value, strip: ir.Value) -> None:
    _store(builder, pointer, strip)


@_define_intrinsic(types.void, _pointer, _strip, _index)
def store_first(builder: ir.IRBuilder, pointer: ir.Value, strip: ir.Value, count: ir.Value) -> None:
    """Change only the first `count` elements, though a whole strip must be addressable."""
    size = strip.type.count
    mask = builder.icmp_signed("<", ir.VectorType(_INT64, size)(list(range(size))), _repeat(builder, count, size))
    _store(builder, pointer, builder.select(mask, strip, _load(builder, pointer, size)))


@_define_intrinsic(_strip, _pointer, _index)
def load_bands(builder: ir.IRBuilder, pointer: ir.Value, pitch: ir.Value) -> ir.Value:
    """One register from each of `BANDS` addresses that lie `pitch` apart."""
    offsets = [builder.mul(pitch, _INT64(band)) for band in range(BANDS)]
    return _concatenate(builder, [_load(builder, pointer, _count_lanes(pointer), offset) for offset in offsets])


@_define_intrinsic(_strip, _pointer)
def load_repeated(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """The same register in every band."""
    return _concatenate(builder, [_load(builder, pointer, _count_lanes(pointer))] * BANDS)


@_define_intrinsic(_strip, _pointer, _index)
def splat_bands(builder: ir.IRBuilder, pointer: ir.Value, available: ir.Value) -> ir.Value:
    """Band b filled with pointer[b], or with pointer[0] where b is not below `available`."""
    indices = [
        builder.select(builder.icmp_signed("<", _INT64(b), available), _INT64(b), _INT64(0)) for b in range(BANDS)
    ]
    values = [builder.load(builder.gep(pointer, [index])) for index in indices]
    return _concatenate(builder, [_repeat(builder, value, _count_lanes(pointer)) for value in values])


@_define_intrinsic(types.void, _pointer, _strip)
def add_band_sums(builder: ir.IRBuilder, pointer: ir.Value, strip: ir.Value) -> None:
    """pointer[b] += the sum of band b, in the pointer's dtype."""
    while (count := strip.type.count) > BANDS:
        lanes = count // BANDS
        lower = [band * lanes + lane for band in range(BANDS) for lane in range(lanes // 2)]
        halves = (_shuffle(builder, strip, strip, [i + offset for i in lower]) for offset in (0, lanes // 2))
        strip = builder.fadd(*halves)
    sums = _convert(builder, strip, pointer.type.pointee)
    _store(builder, pointer, builder.fadd(_load(builder, pointer, BANDS), sums))


@_define_intrinsic(types.void, _pointer, _index, _pointer, _pointer, _index)
def transpose_square(
    builder: ir.IRBuilder,
    source: ir.Value,
    source_pitch: ir.Value,
    origin: ir.Value,
    target: ir.Value,
    target_pitch: ir.Value,
) -> None:
    """Subtract the float64 `origin` from each row of a square, and store the rows as columns in the target's dtype."""
    size, rows = SQUARE_SIZE, []
    for i in range(size):
        row = _convert(builder, _load(builder, source, size, builder.mul(source_pitch, _INT64(i))), _DOUBLE)
        rows.append(_convert(builder, builder.fsub(row, _load(builder, origin, size)), target.type.pointee))
    for bit in (1 << level for level in range(size.bit_length() - 1)):
        low = [j - bit + size if j & bit else j for j in range(size)]
        high = [j + size if j & bit else j + bit for j in range(size)]
        rows = [_shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low) for i in range(size)]
    for i, row in enumerate(rows):
        _store(builder, builder.gep(target, [builder.mul(target_pitch, _INT64(i))]), row)


@_define_intrinsic(_strip, _strip, _strip)
def maximum(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """The greater, and y where x is NaN."""
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_define_intrinsic(_strip, _strip, _strip, _strip, _strip)
def where_equal(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("==", x, y), then, otherwise)


@_define_intrinsic(types.boolean, _strip, _strip)
def all_below(builder: ir.IRBuilder, strip: ir.Value, bound: ir.Value) -> ir.Value:
    mask_type = ir.IntType(strip.type.count)
    return builder.icmp_signed("==", builder.bitcast(builder.fcmp_ordered("<", strip, bound), mask_type), mask_type(-1))


@_define_intrinsic(types.float64, _strip)
def sum_lanes(builder: ir.IRBuilder, strip: ir.Value) -> ir.Value:
    element = strip.type.element
    name = f"llvm.vector.reduce.fadd.v{strip.type.count}{element.intrinsic_name}"
    reduce = get_or_insert_function(builder.module, ir.FunctionType(element, [element, strip.type]), name)
    return _convert(builder, builder.call(reduce, [element(-0.0), strip], fastmath=["reassoc"]), _DOUBLE)


def _describe_format(strip: ir.Value) -> tuple[ir.VectorType, int, int]:
    """The integer vector of the same width, the bits of the mantissa, and the bias of the exponent."""
    integer, mantissa_bits, bias = (_INT64, 52, 1023) if strip.type.element == _DOUBLE else (_INT32, 23, 127)
    return ir.VectorType(integer, strip.type.count), mantissa_bits, bias


@_define_intrinsic(_strip, _strip, _strip)
def exp_or_zero(builder: ir.IRBuilder, x: ir.Value, cutoff: ir.Value) -> ir.Value:
    """exp(x) for cutoff <= x <= 0, and 0 below; the cutoff is at least -700 in float64 and -80 in float32."""
    bits, mantissa_bits, bias = _describe_format(x)
    is_double = x.type.element == _DOUBLE
    rounding_bias = 1.5 * 2**mantissa_bits + bias  # adding it leaves a biased integer exponent in the low bits
    biased = _multiply_add(builder, x, 1 / math.log(2), rounding_bias)
    exponent = builder.fsub(biased, _broadcast(builder, rounding_bias, x.type))
    remainder = x
    # In float64, ln 2 has two parts, of which the first is exact in products.
    for part in (0.6931471803691238, 1.9082149292705877e-10) if is_double else (math.log(2),):
        remainder = _multiply_add(builder, exponent, -part, remainder)
    series = _evaluate_polynomial(builder, remainder, [1 / math.factorial(i) for i in range(13 if is_double else 7)])
    power = builder.bitcast(builder.shl(builder.bitcast(biased, bits), bits([mantissa_bits] * bits.count)), x.type)
    return builder.select(builder.fcmp_ordered(">=", x, cutoff), builder.fmul(series, power), x.type(None))


@_define_intrinsic(_strip, _strip)
def log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """The logarithm of a positive normal x, as e ln 2 + 2 artanh((m - 1) / (m + 1)) for x = m 2^e with m near 1."""
    bits, mantissa_bits, bias = _describe_format(x)
    one, shift = _broadcast(builder, 1.0, x.type), bits([mantissa_bits] * bits.count)
    lowest_mantissa = builder.bitcast(_broadcast(builder, math.sqrt(0.5), x.type), bits)
    carried = builder.add(builder.bitcast(x, bits), builder.sub(builder.bitcast(one, bits), lowest_mantissa))
    fraction = builder.and_(carried, bits([2**mantissa_bits - 1] * bits.count))
    mantissa = builder.bitcast(builder.add(fraction, lowest_mantissa), x.type)
    # In the low bits of 2^mantissa_bits, the biased exponent counts ones.
    power = builder.bitcast(_broadcast(builder, 2.0**mantissa_bits, x.type), bits)
    biased = builder.bitcast(builder.or_(builder.lshr(carried, shift), power), x.type)
    exponent = builder.fsub(biased, _broadcast(builder, 2.0**mantissa_bits + bias, x.type))
    ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    coefficients = [2 / (2 * i + 1) for i in range(10 if x.type.element == _DOUBLE else 4)]
    series = _evaluate_polynomial(builder, builder.fmul(ratio, ratio), coefficients)
    return _multiply_add(builder, exponent, math.log(2), builder.fmul(series, ratio))
