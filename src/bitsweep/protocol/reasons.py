"""Why something is not known, did not hold or was not done.

A `Reason` is a kind and the values that go with it. Code may test the kind; text/reasons.py has the words for
each, so better wording reaches sweeps that are stored already. Kinds are stored: add to them, and rename none.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from bitsweep.core.errors import unhandled
from bitsweep.protocol.outcomes import Failed, Lost, NoReply, Unsupported

ReasonKind = Literal[
    # No probe answered.
    "unreachable",
    "probe_unsupported",
    "probe_failed",
    "probe_lost",
    # Two series were not compared, or one was not repeated.
    "side_did_not_run",
    "no_shared_size",
    "empty_output",
    "same_effective_value",
    "other_inputs",
    "raised_at_size",
    # No operator is named.
    "not_reproduced",
    "cannot_be_traced",
    "tracing_disturbs",
    "tracing_raised",
    "no_operator_differs",
    "only_further_trials",
    "not_lined_up",
    "did_not_recur",
    "in_another_process",
    "other_shapes",
    "compiled_code",
    "other_ranks",
    "sharded",
    "opaque_tensor",
    "to_no_effect",
    "other_weights",
    "not_torch",
    "too_many_operators",
    "offline_step",
    # No stage, module or node is named.
    "same_as_eager",
    "compiles_otherwise",
    "hooks_disturb",
    "too_many_modules",
    "no_node_differs",
    # No kernel is named.
    "not_sampled",
    "no_perf_events",
    "sampling_refused",
    "no_sampling_buffer",
    "nothing_stands_out",
    "generated_code",
    "no_symbol",
    "empty_profile",
    # The order of a sum is not known, or not verified.
    "not_a_sum",
    "other_dtype",
    "no_float_operand",
    "mixed_dtypes",
    "not_finite",
    "changes_its_operands",
    "narrower_type",
    "raised_on_probing_values",
    "no_fixed_order",
    "too_slow_to_probe",
    "too_large_to_probe",
    "probing_timed_out",
    "no_plain_layout",
    "too_long_to_replay",
    "replay_differs",
    # There is no script.
    "cannot_be_replayed",
    "no_stand_in",
    "installed_module",
    "uses_bitsweep",
    "setting_has_no_line",
    "input_too_large",
    "script_raised",
    "script_shows_nothing",
    "script_shows_more",
    "script_differs",
    "not_one_operator",
    "other_strides",
    "offline_operator",
    # A remedy did not hold, or none was tried.
    "bits_change",
    "does_not_repeat",
    "differs_by_process",
    "raised",
    "changes_result",
    "depends_on_position",
    "depends_on_other_rows",
    "too_slow_to_measure",
    "still_differs",
    "nothing_to_compare",
    "not_rounding",
    "fresh_trials_agree",
    "fix_offline",
    "fix_command",
    # A message from elsewhere, passed on as it is.
    "told",
]


@dataclass(frozen=True)
class Reason:
    kind: ReasonKind
    values: dict[str, Any] = field(default_factory=dict)


class NoFinding(Exception):
    """Ends an experiment that cannot give its answer."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def because(kind: ReasonKind, **values: Any) -> Reason:
    return Reason(kind, values)


def for_outcome(outcome: NoReply) -> Reason:
    match outcome:
        case Unsupported():
            return because("probe_unsupported", message=outcome.reason)
        case Failed():
            return because("probe_failed", message=outcome.reason)
        case Lost():
            return because("probe_lost", message=outcome.reason)
        case _:
            raise unhandled(outcome)
