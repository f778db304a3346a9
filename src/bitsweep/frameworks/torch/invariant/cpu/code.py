"""Writing a kernel in LLVM's language with Python's operators and `for` loops.

No instruction is given leave to be reordered or fused, so the machine code rounds exactly where this does.
An address is a plain integer, in bytes. A number or a scalar that meets a vector is repeated across it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

Type = Any
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
I16, I32, I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_POINTER = ir.PointerType()
_BYTES = {"half": 2, "float": 4, "double": 8, "i16": 2, "i32": 4, "i64": 8}


def vector(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


def _element(kind: Type) -> Type:
    return getattr(kind, "element", kind)


def _in_name(kind: Type) -> str:
    """Write a type as the names of LLVM's built-in functions do."""
    return (f"v{kind.count}" if isinstance(kind, ir.VectorType) else "") + str(_element(kind).intrinsic_name)


def _arithmetic(
    on_integers: str, on_floats: str = "", swapped: bool = False
) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        left, right = self.code.alike(self, other)[:: -1 if swapped else 1]
        emit = getattr(self.code.builder, on_floats if self.is_float else on_integers)
        return Value(self.code, emit(left.raw, right.raw))

    return apply


def _comparison(sign: str) -> Callable[[Value, Any], Value]:
    def compare(self: Value, other: Any) -> Value:
        left, right = self.code.alike(self, other)
        builder = self.code.builder
        # As in C, a NaN is unequal to everything, and fails every other comparison.
        on_floats = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        return Value(
            self.code, (on_floats if self.is_float else builder.icmp_signed)(sign, left.raw, right.raw)
        )

    return compare


class Value:
    """A scalar or a vector in the code that is being written. Integers that are divided are never negative."""

    def __init__(self, code: Code, raw: Any) -> None:
        self.code, self.raw, self.type = code, raw, raw.type
        self.lanes: int = getattr(raw.type, "count", 0)
        self.is_float = not isinstance(_element(raw.type), ir.IntType)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swapped=True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return _comparison("==")(self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return _comparison("!=")(self, other)

    def __neg__(self) -> Value:
        return Value(self.code, self.code.builder.fneg(self.raw))

    def _built_in(self, name: str, *others: Any) -> Value:
        values = self.code.alike(self, *others)
        return self.code.call(f"llvm.{name}.{_in_name(values[0].type)}", values[0].type, values)

    def fma(self, times: Any, plus: Any) -> Value:
        return self._built_in("fma", times, plus)

    def abs(self) -> Value:
        return self._built_in("fabs")

    def sqrt(self) -> Value:
        return self._built_in("sqrt")

    def rint(self) -> Value:
        return self._built_in("rint")

    def with_sign_of(self, other: Value) -> Value:
        return self._built_in("copysign", other)

    def where(self, if_true: Any, if_false: Any) -> Value:
        first, second = self.code.alike(if_true, if_false)
        return Value(self.code, self.code.builder.select(self.raw, first.raw, second.raw))

    def at_most(self, limit: Value | float) -> Value:
        return (self < limit).where(self, limit)

    def at_least(self, limit: Value | float) -> Value:
        """Give the larger, or `limit` if this is NaN."""
        return (self > limit).where(self, limit)

    def divided_up(self, divisor: Value | int) -> Value:
        return (self + divisor - 1) // divisor

    def _cast(self, instruction: str, element: Type) -> Value:
        kind = vector(element, self.lanes) if self.lanes else element
        return Value(self.code, getattr(self.code.builder, instruction)(self.raw, kind))

    def to(self, element: Type) -> Value:
        """Convert to another type. An integer is taken as unsigned."""
        if not self.is_float:
            is_wider = isinstance(element, ir.IntType) and element.width > _element(self.type).width
            return self._cast(
                "zext" if is_wider else "trunc" if isinstance(element, ir.IntType) else "sitofp", element
            )
        return self._cast(
            "fpext" if _BYTES[str(element)] > _BYTES[str(_element(self.type))] else "fptrunc", element
        )

    def read_as(self, element: Type) -> Value:
        return self._cast("bitcast", element)

    def read_in_pairs(self) -> Value:
        """Read each two lanes of 32 bits as one integer."""
        return Value(self.code, self.code.builder.bitcast(self.raw, vector(I64, self.lanes // 2)))

    def bits(self) -> Value:
        return self.read_as(I64 if _element(self.type) == F64 else I32)

    def as_float(self) -> Value:
        return self.read_as(F64 if _element(self.type) == I64 else F32)

    def lane(self, index: int) -> Value:
        return Value(self.code, self.code.builder.extract_element(self.raw, I32(index)))

    def pick(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Make a vector of some lanes. Those of `other` are numbered after this one's."""
        mask = ir.Constant(vector(I32, len(lanes)), list(lanes))
        second = self if other is None else other
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, second.raw, mask))

    def by_halves(self, combine: Callable[[Value, Value], Value] = operator.add) -> Value:
        """Combine the first half of the lanes with the second, until a scalar is left."""
        left = self
        while left.lanes > 1:
            half = left.lanes // 2
            left = combine(left.pick(range(half)), left.pick(range(half, 2 * half)))
        return left.lane(0)

    def in_all_lanes(self) -> Value:
        return self.code.call(f"llvm.vector.reduce.and.{_in_name(self.type)}", ir.IntType(1), [self])


class Variable:
    def __init__(self, code: Code, first: Value) -> None:
        self._code, self._type, self._place = code, first.type, code.on_stack(first.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self._code, self._code.builder.load(self._place, typ=self._type))

    def set(self, value: Value) -> None:
        self._code.builder.store(value.raw, self._place)


class Code:
    """One function, which takes the address of its arguments."""

    def __init__(self, name: str) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [I64]), name)
        function.attributes.add("nounwind")
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.argument = Value(self, function.args[0])

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def constant(self, kind: Type, value: Any) -> Value:
        return Value(self, ir.Constant(kind, value))

    def repeat(self, x: Value, lanes: int) -> Value:
        return x if x.lanes or not lanes else self.join([x]).pick([0] * lanes)

    def join(self, scalars: Sequence[Value]) -> Value:
        joined = ir.Constant(vector(scalars[0].type, len(scalars)), ir.Undefined)
        for index, scalar in enumerate(scalars):
            joined = self.builder.insert_element(joined, scalar.raw, I32(index))
        return Value(self, joined)

    def alike(self, *things: Any) -> list[Value]:
        """Bring numbers, scalars and vectors to the type of the widest. Numbers alone are integers."""
        values = [thing for thing in things if isinstance(thing, Value)] or [self.constant(I64, 0)]
        widest = max(values, key=lambda value: value.lanes)
        return [
            self.repeat(thing, widest.lanes)
            if isinstance(thing, Value)
            else self.constant(widest.type, thing)
            for thing in things
        ]

    def call(self, name: str, result: Type, arguments: Sequence[Value]) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    def on_stack(self, kind: Type) -> Any:
        return self._entry.alloca(kind)

    def variable(self, first: Any) -> Variable:
        return Variable(self, *self.alike(first))

    # Memory

    def _pointer(self, address: Value) -> Value:
        return Value(self, self.builder.inttoptr(address.raw, _POINTER))

    def load(self, address: Value, element: Type, lanes: int = 0) -> Value:
        # Weights that are mapped from a file may start at any byte.
        kind = vector(element, lanes) if lanes else element
        return Value(self, self.builder.load(self._pointer(address).raw, typ=kind, align=1))

    def store(self, address: Value, value: Value) -> None:
        self.builder.store(value.raw, self._pointer(address).raw, align=1)

    def _buffer(self, kind: Type) -> Value:
        return Value(self, self.builder.ptrtoint(self.on_stack(kind), I64))

    def _copy(self, source: Value, target: Value, element: Type, count: Value) -> None:
        size = _BYTES[str(element)]
        for offset in self.loop(0, count * size, size):
            self.store(target + offset, self.load(source + offset, element))

    def load_some(self, address: Value, element: Type, lanes: int, count: Value, fill: float = 0) -> Value:
        """Load a vector of which only `count` lanes may exist."""
        source = self.variable(address)
        with self.when(count < lanes, likely=False):
            buffer = self._buffer(vector(element, lanes))
            self.store(buffer, self.constant(vector(element, lanes), fill))
            self._copy(address, buffer, element, count)
            source.set(buffer)
        return self.load(source.get(), element, lanes)

    def store_some(self, address: Value, value: Value, count: Value) -> None:
        buffer, is_short = self._buffer(value.type), count < value.lanes
        self.store(is_short.where(buffer, address), value)
        with self.when(is_short, likely=False):
            self._copy(buffer, address, _element(value.type), count)

    def prefetch(self, address: Value, level: int = 1) -> None:
        """Ask for memory that will be read soon, into the cache of this level. The address need not be valid."""
        for_reading, nearness, as_data = (self.constant(I32, flag) for flag in (0, 4 - level, 1))
        self.call("llvm.prefetch.p0", ir.VoidType(), [self._pointer(address), for_reading, nearness, as_data])

    def take_number(self, counter: Value) -> Value:
        """Count up at an address that all threads share, and give the count before."""
        return Value(self, self.builder.atomic_rmw("add", self._pointer(counter).raw, I64(1), "monotonic"))

    # Control

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.raw, likely):
            yield

    def either(self, condition: Value) -> Any:
        """Use as `with code.either(c) as (then, otherwise)`, and enter those two in turn."""
        return self.builder.if_else(condition.raw)

    @contextmanager
    def as_long_as(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(after)

    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        """Use like `range`. Python passes through the body once, to write the loop that the machine will run."""
        index = self.variable(start)
        with self.as_long_as(lambda: index.get() < stop):
            yield index.get()
            index.set(index.get() + step)

    def trailing_ones(self, number: Value) -> Iterator[None]:
        """Loop once for each 1 that a number ends with in binary."""
        rest = self.variable(number)
        with self.as_long_as(lambda: (rest.get() & 1) != 0):
            yield
            rest.set(rest.get() >> 1)
