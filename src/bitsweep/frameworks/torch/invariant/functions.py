"""exp, log, tanh, erf, sin, cos and what is made of them, from operations that IEEE 754 fixes to the last bit.

Each takes a float32 as a float64, and is good to about one part in 10⁹. Rounding that once, back to float32, is
then nearly always the correct rounding. The formulas are a stored format: changing one changes users' bits.

They are written once, on a `Number`, which stands for a value in the code that an engine is generating.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

# It has arithmetic and comparisons; `fma`, `abs`, `sqrt`, `rint` and `with_sign_of`; and `bits`, which gives an
# integer with shifts, `&`, `|` and `as_float`. A comparison has `&`, `|` and `where(if_true, if_false)`.
Number = Any

_LN_2, _LOG2_E, _LOG10_E = 0.6931471805599453, 1.4426950408889634, 0.4342944819032518
# The first 9 bits of ln 2, whose product with an exponent is exact.
_LN_2_HIGH = 0.693359375
_HALF_PI, _ROOT_HALF, _ROOT_8_OVER_PI = 1.5707963267948966, 0.7071067811865476, 1.5957691216057308
# Past this, exp is 0 or infinite in float32, also when it is multiplied or divided by any float32.
_EXP_LIMIT = 200.0
# Added to a whole number, this leaves it in a float64's lowest bits.
_TO_LOW_BITS = 2.0**52
_BITS_OF_2_TO_52, _BITS_OF_ONE, _FRACTION_BITS = 0x433 << 52, 0x3FF << 52, (1 << 52) - 1

# Taylor series, from the lowest power.
_EXPM1_OVER_X = [1 / math.factorial(n) for n in range(1, 9)]
_LOG_OF_RATIO = [2 / n for n in range(1, 16, 2)]
_SIN_OVER_X = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)]
_COS = [(-1) ** n / math.factorial(2 * n) for n in range(7)]
# erf(x) / x for |x| ≤ 4, in powers of x²/8 - 1: the polynomial through 20 Chebyshev nodes. It errs by under 4e-11.
_ERF_OVER_X = [
    *(0.35353099561954215, -0.1765762332932892, 0.13167512166462025, -0.10771044414410302),
    *(0.09020883714494014, -0.07472781257074841, 0.059888903555390775, -0.04576578772582612),
    *(0.03304775025622779, -0.02246919993772733, 0.014397091965097183, -0.008622341358686591),
    *(0.0047476391993702015, -0.0025422212206154073, 0.0014372159312613072, -0.0006622194966461363),
    *(0.0001587696196752785, -7.775892249416875e-05, 9.725663769924159e-05, -3.5566795785810666e-05),
]
# 2/π in pieces of 28 bits, so that a float32 times any of them is exact.
_TWO_OVER_PI = [
    math.ldexp(piece, -28 * place)
    for place, piece in enumerate(
        (0xA2F9836, 0xE4E4415, 0x29FC275, 0x7D1F534, 0xDDC0DB6, 0x295993C, 0x439041F), 1
    )
]


def _polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    total = x.fma(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.fma(x, coefficient)
    return total


def _exp_in_parts(x: Number) -> tuple[Number, Number]:
    """Give a power of two and a small q for which exp(x) is the power times 1 + q."""
    x = (x < -_EXP_LIMIT).where(-_EXP_LIMIT, x)
    x = (x > _EXP_LIMIT).where(_EXP_LIMIT, x)
    exponent = (x * _LOG2_E).rint()
    rest = exponent.fma(-_LN_2, x)
    power = ((exponent + (_TO_LOW_BITS + 1023)).bits() << 52).as_float()
    return power, rest * _polynomial(rest, _EXPM1_OVER_X)


def exp(x: Number) -> Number:
    power, q = _exp_in_parts(x)
    return power.fma(q, power)


def attention_weight(x: Number) -> Number:
    """Give exp of a float32 that is at most 0, in float32 throughout, since attention takes so many.

    It errs by about one unit in the last place. Below -86 it is 0, so that no weight is subnormal.
    """
    exponent = (x * _LOG2_E).rint()
    rest = exponent.fma(_LN_2_HIGH - _LN_2, exponent.fma(-_LN_2_HIGH, x))
    power = ((exponent + (2.0**23 + 127)).bits() << 23).as_float()
    return (x < -86.0).where(0.0, power * _polynomial(rest, [1.0, *_EXPM1_OVER_X[:7]]))


def expm1(x: Number) -> Number:
    power, q = _exp_in_parts(x)
    return power.fma(q, power - 1.0).with_sign_of(x)


def log(x: Number) -> Number:
    bits = x.bits()
    exponent = ((bits >> 52) | _BITS_OF_2_TO_52).as_float() - (_TO_LOW_BITS + 1023)
    fraction = ((bits & _FRACTION_BITS) | _BITS_OF_ONE).as_float()
    is_high = fraction > 2 * _ROOT_HALF
    fraction, exponent = is_high.where(fraction * 0.5, fraction), is_high.where(exponent + 1.0, exponent)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    result = exponent.fma(_LN_2, ratio * _polynomial(ratio * ratio, _LOG_OF_RATIO))
    result = (x < math.inf).where(result, x)
    return (x < 0.0).where(math.nan, (x == 0.0).where(-math.inf, result))


def log1p(x: Number) -> Number:
    return (x.abs() < 2.0**-20).where(x * x.fma(-0.5, 1.0), log(x + 1.0))


def tanh(x: Number) -> Number:
    grown = expm1(x + x)
    return grown / (grown + 2.0)


def erf(x: Number) -> Number:
    inside = x * _polynomial((x * x).fma(0.125, -1.0), _ERF_OVER_X)
    return (x > 4.0).where(1.0, (x < -4.0).where(-1.0, inside))


def _sine(x: Number, quarter_turns: Any) -> Number:
    """Give the sine of x and some quarter turns more. Whole turns are taken from each piece while it is exact."""
    part: Number = None
    for piece in _TWO_OVER_PI:
        term = x * piece
        term = (term * 0.25).rint().fma(-4.0, term)
        part = term if part is None else part + term
        whole = part.rint()
        part, quarter_turns = part - whole, whole + quarter_turns
    angle = part * _HALF_PI
    square = angle * angle
    quadrant = (quarter_turns * 0.25).rint().fma(-4.0, quarter_turns)
    is_odd = quadrant.abs() == 1.0
    result = is_odd.where(_polynomial(square, _COS), angle * _polynomial(square, _SIN_OVER_X))
    return ((quadrant < 0.0) | (quadrant > 1.0)).where(-result, result)


def sin(x: Number) -> Number:
    return (x == 0.0).where(x, _sine(x, 0.0))


def cos(x: Number) -> Number:
    return _sine(x, 1.0)


def _gated(x: Number, gate: Number) -> Number:
    """Give x times the sigmoid of `gate`."""
    return (gate < -_EXP_LIMIT).where(x * 0.0, x / (exp(-gate) + 1.0))


def _gelu(x: Number) -> Number:
    return (x * 0.5) * (erf(x * _ROOT_HALF) + 1.0)


def _gelu_by_tanh(x: Number) -> Number:
    return _gated(x, (x * _ROOT_8_OVER_PI) * (x * x).fma(0.044715, 1.0))


def _softplus(x: Number) -> Number:
    return (x > 0.0).where(x, 0.0) + log1p(exp(-x.abs()))


def _power(x: Number, y: Number) -> Number:
    size = (x.abs() == 1.0).where(1.0, exp(y * log(x.abs())))
    is_whole, half = y.rint() == y, y * 0.5
    result = (is_whole & ((half.rint() - half).abs() > 0.0)).where(size.with_sign_of(x), size)
    result = ((x < 0.0) & (x > -math.inf)).where(is_whole.where(result, math.nan), result)
    return (y == 0.0).where(1.0, result)


# Each takes as many arguments as `Engine.each` is given tensors.
BY_NAME: dict[str, Callable[..., Number]] = {
    "exp": exp,
    "exp2": lambda x: exp(x * _LN_2),
    "expm1": expm1,
    "log": log,
    "log2": lambda x: log(x) * _LOG2_E,
    "log10": lambda x: log(x) * _LOG10_E,
    "log1p": log1p,
    "tanh": tanh,
    "erf": erf,
    "sin": sin,
    "cos": cos,
    "sqrt": lambda x: x.sqrt(),
    "rsqrt": lambda x: 1.0 / x.sqrt(),
    "sigmoid": lambda x: 1.0 / (exp(-x) + 1.0),
    "silu": lambda x: _gated(x, x),
    "gelu": _gelu,
    "gelu_tanh": _gelu_by_tanh,
    "softplus": _softplus,
    "mish": lambda x: x * (x < -_EXP_LIMIT).where(0.0, tanh(_softplus(x))),
    "square": lambda x: x * x,
    "cube": lambda x: x * x * x,
    "pow": _power,
}
