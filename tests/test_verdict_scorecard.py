"""The cases that the rules for verdicts were tuned on keep their right verdicts."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_every_verdict_that_the_controls_can_reach_is_right(dtype, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import verdicts

    outcomes = [
        o for o in verdicts.outcomes(verdicts.SETS["tuning"], (dtype,)) if not o.is_beyond_the_controls
    ]
    assert len(outcomes) > 60
    assert [outcome for outcome in outcomes if outcome.verdict != outcome.truth] == []
