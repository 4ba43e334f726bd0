"""A Numba type that holds one number for each of 32 units, so that plain arithmetic is SIMD.

Loops over small matrices do not vectorise by themselves. With `Lanes` in place of floats, a
kernel reads like the formula for one unit and runs on many. This file is the only one that
speaks to LLVM, which splits the vectors to fit whatever registers the machine has.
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

WIDTH = 32
Lanes = Any  # in annotations: one such number, or an array of them

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_ALIGNMENT = 8 * WIDTH


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


def _constant(value: Any, vector_type: Any = _FLOATS) -> Any:
    return ir.Constant(vector_type, [value] * WIDTH)


def _pick(builder: ir.IRBuilder, vector: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _operands(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
    """Each argument as a vector, with plain numbers repeated across the lanes."""
    for value, value_type in zip(values, sig.args, strict=True):
        if value_type != _LANES:
            number = context.cast(builder, value, value_type, types.float64)
            first = builder.insert_element(_constant(0.0), number, _INDEX(0))
            value = _pick(builder, first, [0] * WIDTH)
        yield value


def _define_operator(function: Any, build: Any) -> None:
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            numbers = all(each == _LANES or isinstance(each, types.Number) for each in args)
            return signature(_LANES, *args) if numbers and _LANES in args else None

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        return build(builder, *_operands(context, builder, sig, values))

    infer_global(function)(type(function.__name__, (Template,), {"key": function}))
    for kinds in [(_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES), (_LANES,)]:
        lower_builtin(function, *kinds)(lower)


def _define_function(build: Any) -> Any:
    """A function of up to three numbers or lanes, which gives lanes."""

    def typed(*args: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
            return build(builder, *_operands(context, builder, sig, values))

        return _LANES(*args), lower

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
# A comparison gives 1 or 0 in each lane, and 0 if either side is NaN.
for _function, _sign in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _define_operator(
        _function,
        lambda builder, x, y, sign=_sign: builder.uitofp(builder.fcmp_ordered(sign, x, y), _FLOATS),
    )

fill = _define_function(lambda builder, x: x)
sqrt = _define_function(lambda builder, x: _call(builder, "sqrt", x))
floor = _define_function(lambda builder, x: _call(builder, "floor", x))
where = _define_function(
    lambda builder, test, x, y: builder.select(
        builder.fcmp_ordered(">", test, _constant(0.0)), x, y
    )
)


@_define_function
def power_of_two(builder: ir.IRBuilder, whole: Any) -> Any:
    """2 to a whole power from −1022 to 1023, by writing the exponent's bits."""
    biased = builder.add(builder.fptosi(whole, _BITS), _constant(1023, _BITS))
    return builder.bitcast(builder.shl(biased, _constant(52, _BITS)), _FLOATS)


@_define_function
def binary_exponent(builder: ir.IRBuilder, x: Any) -> Any:
    """⌊log₂ x⌋ of a positive number, by reading the exponent's bits."""
    biased = builder.ashr(builder.bitcast(x, _BITS), _constant(52, _BITS))
    return builder.sitofp(builder.sub(biased, _constant(1023, _BITS)), _FLOATS)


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
        vector = builder.load(_address(context, builder, sig, values, wide), align=8)
        return _pick(builder, vector, range(0, step * WIDTH, step))

    return intrinsic(lambda _, array, offset: (_LANES(array, types.intp), lower))


# Unchecked: from a C-ordered array, starting at a flat offset.
read, read_alternate = _define_reader(1), _define_reader(2)


@intrinsic
def write(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Unchecked: store lanes in a C-ordered array, starting at a flat offset."""

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, sig, values, _FLOATS), align=8)

    return types.none(array, types.intp, _LANES), lower


@intrinsic
def carve(_: Any, memory: Any, offset: Any, shape: Any) -> Any:
    """Unchecked: an array of lanes with this shape, from `offset` on in a `workspace`."""
    lanes_type = types.Array(_LANES, len(shape), "C")

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, values: Any) -> Any:
        data = context.make_array(memory)(context, builder, values[0]).data
        sizes = cgutils.unpack_tuple(builder, values[2])
        strides = [context.get_constant(types.intp, _ALIGNMENT)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        view = context.make_array(lanes_type)(context, builder)
        data = builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]])
        context.populate_array(
            view, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return view._getvalue()

    return lanes_type(memory, types.intp, types.UniTuple(types.intp, len(shape))), lower


def workspace(count: int) -> np.ndarray:
    """Uninitialised memory (count, WIDTH), aligned as `carve` needs."""
    spare = np.empty((count + 1) * WIDTH)
    start = -spare.__array_interface__["data"][0] % _ALIGNMENT // 8
    return spare[start : start + count * WIDTH].reshape(count, WIDTH)
