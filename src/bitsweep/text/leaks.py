"""Series that work in less precision than their dtype: narrower outputs, overflow and short mantissas."""

from __future__ import annotations

import math

from bitsweep.protocol.settings import float_type
from bitsweep.results import Results, Series
from bitsweep.text import phrases
from bitsweep.text.findings import grouped, measured
from bitsweep.text.groups import GroupNamer

_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}


def lines(results: Results) -> list[str]:
    ran = measured(results)
    namer = GroupNamer(ran)

    def under(group: list[Series]) -> str:
        return "" if len(group) == len(ran) else f" under {namer.name(group)}"

    sentences = []
    narrowed = [series for series in ran if _narrower_output(series)]
    if narrowed:
        kinds = grouped(narrowed, _narrower_output).items()
        sentences.append(f"The output comes out {phrases.listed((f'{d}{under(g)}' for d, g in kinds), 3)}.")
    # An infinite error is a value that is not finite where the reference's is.
    broken = [
        series
        for series in ran
        if _nonfinite(series)[0] and any(math.isinf(a.max_rel) for a in series.accuracy)
    ]
    if broken:
        count, values = max(map(_nonfinite, broken))
        sentences.append(
            f"The output has NaNs or infinities that the reference lacks{under(broken)}: "
            f"{count:,} of {phrases.counted(values, 'value')} at worst."
        )
    if shortened := [series for series in ran if _kept_bits(series) < _MANTISSA_BITS["float32"]]:
        kept = [f"{bits}{under(group)}" for bits, group in grouped(shortened, _kept_bits).items()]
        sentences.append(f"Of float32's 23 mantissa bits, a matrix product keeps {phrases.listed(kept, 3)}.")
    if any("tf32" in series.settings for series in results.series) and _without_tf32(narrowed, broken):
        sentences.append("TF32 is not the cause: this happens without it.")
    if axes := _to_blame(results, {series.id for series in (*narrowed, *broken, *shortened)}):
        sentences.insert(0, f"Precision is lost through {phrases.listed(axes)}.")
    return [" ".join(sentences)] if sentences else []


def _to_blame(results: Results, leaking: set[str]) -> list[str]:
    """List the axes that alone turn a series with no symptom into one with some."""
    turning = (c for c in results.crossings if c.blamed and len(leaking.intersection(c.series)) == 1)
    return list(dict.fromkeys(crossing.axis for crossing in turning))


def mantissa_bits(series: Series) -> int:
    """Count the mantissa bits of the series' dtype. An unknown dtype counts as coarse, so little is claimed of it."""
    return _MANTISSA_BITS.get(float_type(series), 0)


def _narrower_output(series: Series) -> str | None:
    own = mantissa_bits(series)
    dtypes = series.output.dtypes.values() if series.output else ()
    return next((dtype for dtype in dtypes if _MANTISSA_BITS.get(dtype, own) < own), None)


def _nonfinite(series: Series) -> tuple[int, int]:
    return (series.output.nonfinite, series.output.values) if series.output else (0, 0)


def _kept_bits(series: Series) -> float:
    bits = series.fingerprint.matmul_mantissa_bits if series.fingerprint else None
    return bits if bits is not None and float_type(series) == "float32" else math.inf


def _without_tf32(*symptoms: list[Series]) -> bool:
    """Tell whether there is a symptom, and each shows in some series that does not use TF32."""
    seen = [group for group in symptoms if group]
    return bool(seen) and all(any(not series.effective.get("tf32") for series in group) for group in seen)
