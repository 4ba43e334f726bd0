"""A Numba type that holds one number for each of 32 units, so that plain arithmetic is SIMD.

Loops over small matrices do not vectorise by themselves. With `Lanes` in place of floats, a
kernel reads like the formula for one unit and runs on many. LLVM splits the vectors to fit
whatever registers the machine has.

Comparing lanes gives a mask, which is no number: it goes to `where`, `both`, `count` or `all_of`.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context

WIDTH = 32  # several registers' worth, so that independent instructions overlap
Lanes = Any  # in annotations: one such number, or an array of them

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_INDEX = ir.IntType(32)
_FLOAT_BYTES = 8
_LANES_BYTES = _FLOAT_BYTES * WIDTH  # also their alignment
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023  # of IEEE 754 doubles


class _VectorType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name=name)


_LANES, _MASK = _VectorType("Lanes"), _VectorType("Mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLAGS if vector_type == _MASK else _FLOATS)


def _constant(value: Any, vector_type: Any = _FLOATS) -> Any:
    return ir.Constant(vector_type, [value] * WIDTH)


def _pick(builder: ir.IRBuilder, vector: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _operands(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
    """Each argument as a vector, with plain numbers repeated across the lanes."""
    for value, value_type in zip(values, sig.args, strict=True):
        if value_type not in (_LANES, _MASK):
            number = context.cast(builder, value, value_type, types.float64)
            first = builder.insert_element(_constant(0.0), number, _INDEX(0))
            value = _pick(builder, first, [0] * WIDTH)
        yield value


def _define_operator(function: Any, build: Any, result: Any = _LANES) -> None:
    """Let a Python operator take lanes, alone or with a plain number."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            numbers = all(each == _LANES or isinstance(each, types.Number) for each in args)
            return signature(result, *args) if numbers and _LANES in args else None

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        return build(builder, *_operands(context, builder, sig, values))

    infer_global(function)(type(function.__name__, (Template,), {"key": function}))
    for kinds in [(_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES), (_LANES,)]:
        lower_builtin(function, *kinds)(lower)


def _define_comparison(function: Any, sign: str) -> None:
    """The comparison fails in a lane where either side is NaN."""
    _define_operator(function, lambda builder, x, y: builder.fcmp_ordered(sign, x, y), _MASK)


def _define_function(build: Any, result: Any = _LANES) -> Any:
    """A function of up to three numbers, lanes or masks. `build` takes the builder first."""

    def typed(*args: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
            return build(builder, *_operands(context, builder, sig, values))

        return result(*args), lower

    by_count = {
        1: lambda _, x: typed(x),
        2: lambda _, x, y: typed(x, y),
        3: lambda _, x, y, z: typed(x, y, z),
    }
    return intrinsic(by_count[build.__code__.co_argcount - 1])


def _call(builder: ir.IRBuilder, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    name = f"llvm.{name}.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define_operator(_function, getattr(ir.IRBuilder, _instruction))
_define_operator(operator.neg, ir.IRBuilder.fneg)
_define_operator(abs, lambda builder, x: _call(builder, "fabs", x))
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_comparison(operator.eq, "==")


def _as_integer(builder: ir.IRBuilder, mask: Any) -> Any:
    """A bit for each lane."""
    return builder.bitcast(mask, ir.IntType(WIDTH))


def _count(builder: ir.IRBuilder, mask: Any) -> Any:
    return builder.zext(builder.ctpop(_as_integer(builder, mask)), ir.IntType(64))


def _all_of(builder: ir.IRBuilder, mask: Any) -> Any:
    return builder.icmp_unsigned("==", _as_integer(builder, mask), ir.IntType(WIDTH)(-1))


fill = _define_function(lambda builder, x: x)  # one number in every lane
sqrt = _define_function(lambda builder, x: _call(builder, "sqrt", x))
floor = _define_function(lambda builder, x: _call(builder, "floor", x))
is_number = _define_function(lambda builder, x: builder.fcmp_ordered("ord", x, x), _MASK)  # not NaN
both = _define_function(lambda builder, one, other: builder.and_(one, other), _MASK)
where = _define_function(lambda builder, mask, x, y: builder.select(mask, x, y))
count = _define_function(_count, types.int64)  # the lanes in which a mask holds
all_of = _define_function(_all_of, types.boolean)


@_define_function
def power_of_two(builder: ir.IRBuilder, whole: Any) -> Any:
    """2 to a whole power from −1022 to 1023, by writing the exponent's bits."""
    biased = builder.add(builder.fptosi(whole, _BITS), _constant(_EXPONENT_BIAS, _BITS))
    return builder.bitcast(builder.shl(biased, _constant(_MANTISSA_BITS, _BITS)), _FLOATS)


@_define_function
def binary_exponent(builder: ir.IRBuilder, x: Any) -> Any:
    """⌊log₂ x⌋ of a positive number, by reading the exponent's bits."""
    biased = builder.ashr(builder.bitcast(x, _BITS), _constant(_MANTISSA_BITS, _BITS))
    return builder.sitofp(builder.sub(biased, _constant(_EXPONENT_BIAS, _BITS)), _FLOATS)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        vector, half = values[0], WIDTH // 2
        while half:
            low, high = (_pick(builder, vector, range(at, at + half)) for at in (0, half))
            vector, half = builder.fadd(low, high), half // 2
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_LANES), lower


def _address(context: Any, builder: ir.IRBuilder, sig: Any, values: Any, vector_type: Any) -> Any:
    data = context.make_array(sig.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector_type.as_pointer())


def _define_reader(step: int) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.DoubleType(), step * WIDTH)
        vector = builder.load(_address(context, builder, sig, values, wide), align=_FLOAT_BYTES)
        return _pick(builder, vector, range(0, step * WIDTH, step))

    return intrinsic(lambda _, array, offset: (_LANES(array, types.intp), lower))


# Unchecked: every number, or every other one, of a C-ordered array from a flat offset on.
read, read_alternate = _define_reader(1), _define_reader(2)


@intrinsic
def write(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Unchecked: store lanes in a C-ordered array, starting at a flat offset."""

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, sig, values, _FLOATS), align=_FLOAT_BYTES
        )

    return types.none(array, types.intp, _LANES), lower


def carver(arrays: int) -> Any:
    """An unchecked function (memory, offset, shape) that gives a tuple of so many arrays of lanes.

    They have one shape, and lie end to end in a `workspace`, from its row `offset` on.
    """

    def carve(_: Any, memory: Any, offset: Any, shape: Any) -> Any:
        array_type = types.Array(_LANES, len(shape), "C")
        result = types.UniTuple(array_type, arrays)

        def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
            sizes = cgutils.unpack_tuple(builder, values[2])
            item = context.get_constant(types.intp, _LANES_BYTES)
            strides = [item]
            for size in reversed(sizes[1:]):
                strides.insert(0, builder.mul(strides[0], size))
            data = context.make_array(memory)(context, builder, values[0]).data
            data = builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]])
            views = []
            for _ in range(arrays):
                view = context.make_array(array_type)(context, builder)
                context.populate_array(
                    view, data=data, shape=sizes, strides=strides, itemsize=item, meminfo=None
                )
                views.append(view._getvalue())
                data = builder.gep(data, [view.nitems])
            return context.make_tuple(builder, result, views)

        return result(memory, types.intp, types.UniTuple(types.intp, len(shape))), lower

    return intrinsic(carve)


@intrinsic
def first_row(_: Any, memory: Any) -> Any:
    """`memory[0]` of a `workspace`, but holding no reference, so that a helper may return it."""
    row_type = types.Array(types.float64, 1, "C")

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        data = context.make_array(memory)(context, builder, values[0]).data
        width, item = (context.get_constant(types.intp, each) for each in (WIDTH, _FLOAT_BYTES))
        row = context.make_array(row_type)(context, builder)
        context.populate_array(
            row, data=data, shape=[width], strides=[item], itemsize=item, meminfo=None
        )
        return row._getvalue()

    return row_type(memory), lower


def workspace(rows: int) -> np.ndarray:
    """Uninitialised memory (rows, WIDTH), aligned as arrays of lanes must be."""
    unaligned = np.empty((rows + 1) * WIDTH)
    start = -unaligned.__array_interface__["data"][0] % _LANES_BYTES // _FLOAT_BYTES
    return unaligned[start : start + rows * WIDTH].reshape(rows, WIDTH)
