"""The passes of a sweep, in order.

1. Measure every series that is due. Two series whose digests differ at some size make a crossing that differs.
2. Examine those crossings. Both sides are repeated in another process, since an axis is to blame only if each
   side gives its own bits again, and their outputs are fetched to measure the gap. A command's crossings are
   examined by looking inside the step at which they part, which explains them too.
3. Explain each threshold and crossing, if the plan asks for that.

Each pass asks the journal what is still missing, runs only that, and records what it learns at once. So the
same call starts a new sweep, finishes an interrupted one, and runs nothing for one that is complete.
`bitsweep explain` and `bitsweep fix` each run one further pass on their own.

This needs only a journal and an executor, so it also runs on a machine with no Ray, Hydra, MLflow or Rich.
"""

from __future__ import annotations

import logging
from collections.abc import Callable

from bitsweep.sweep import commands, crossings, measuring
from bitsweep.sweep.engine import Sweep

logger = logging.getLogger(__name__)


def run_passes(
    sweep: Sweep, after_crossings: Callable[[Sweep], None] | None = None, retry: bool = False
) -> None:
    """Run whatever the sweep still lacks. `after_crossings` is one more pass, which comes before explaining."""
    logger.info("pass: measuring")
    measuring.measure(sweep, retry)
    logger.info("pass: examining crossings")
    (commands if sweep.state.plan.command else crossings).examine(sweep)
    if after_crossings:
        after_crossings(sweep)
    if sweep.state.plan.explain:
        logger.info("pass: explaining")
        # Imported late, since most sweeps do without it.
        from bitsweep.sweep import explaining

        explaining.explain(sweep)
