"""The control of the other rows: a row that moves by far more than rounding when only they change is not rounding.

Nudging cannot find a scale that is taken from the whole batch, as in dynamic quantization: the error of rounding to
that scale is drawn anew like any other. Making the other rows far larger does, since it ruins the rows that are kept.
"""

from __future__ import annotations

from bitsweep.method import bits, fields
from bitsweep.method.fields import Fields
from bitsweep.method.ladder import Run
from bitsweep.method.suspects import Suspects, Values
from bitsweep.protocol.experiments import Experiment

# This part of a row's integers or booleans is more than near ties flip.
_MANY_FLIPS = 1 / 8


def set_the_result(followed: Suspects, run: Run, rows: int, wide: bool, epsilon: float) -> bool:
    """Keep the first `rows` and change the rest. `epsilon` is that of the type whose rounding is expected."""
    plain, name = followed.plain, followed.name
    if plain.before[name].compare != "rows":
        return False
    loud = run(Experiment("loud_rows", rows=rows, wide=wide))
    changed = loud or run(Experiment("copied_rows", rows=rows, wide=wide))
    if not (changed and plain.matches(changed, name)):
        return False
    least = bits.GROSS
    if isinstance(followed, Values) and not loud:
        # Copies are no louder than the rows that they replace, so their effect is held against the gap itself.
        least = max(bits.ORDINARY_EPS * epsilon, followed.relative / 8)

    def are_far(a: Fields, b: Fields) -> bool:
        first, second = (fields.shared({name: side[name]}, rows) for side in (a, b))
        move = bits.change(first, second)
        return bool(
            move and (move.relative > least or (loud and move.flipped > first[name].data.size * _MANY_FLIPS))
        )

    moves = are_far(plain.before, changed.before) or are_far(plain.after, changed.after)
    # Both sides of a crossing may rightly depend on the other rows, and alike.
    return moves and (not loud or are_far(changed.before, changed.after))
