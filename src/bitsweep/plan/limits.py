"""How large a config and its sweep may be. Each limit is checked before the work that it bounds."""

from __future__ import annotations

from bitsweep.core.errors import UserError

# Of one file.
LARGEST_FILE = 1_000_000  # bytes
DEEPEST = 32
LONGEST_NUMBER = 3_500  # characters; Python refuses to print much longer ones

# Of one file once its aliases are expanded, and of the whole config once its ranges and interpolations are.
MOST_VALUES = 100_000
MOST_TEXT = 10_000_000  # characters

# Of all the files together, in which some values replace others.
MOST_VALUES_READ = 2 * MOST_VALUES
MOST_DEFAULTS = 1_000

MOST_INTERPOLATIONS = 200_000
# Characters that go through the parsers of OmegaConf and of Hydra, which take up to 40 µs for each.
MOST_PARSED = 30_000

MOST_EXHAUSTIVE_SIZES = 1_000_000
MOST_COMBINATIONS = 200_000
MOST_CELLS = 100_000_000
# Characters of all the combinations' settings, since the plan holds each series' in full.
MOST_SETTINGS = 200_000_000


class Allowance:
    """Counts work that is about to be done, and refuses it past a limit."""

    def __init__(self, most: int, refusal: str) -> None:
        """`refusal` has a `{}` for the limit."""
        self._left = most
        self._refusal = refusal.replace("{}", f"{most:,}")

    def spend(self, amount: int = 1) -> None:
        self._left -= amount
        if self._left < 0:
            raise UserError(self._refusal)
