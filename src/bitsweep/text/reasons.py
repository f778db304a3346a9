"""The words for each `Reason`. Each is a clause that can follow "since" or a colon."""

from __future__ import annotations

from bitsweep.protocol.reasons import Reason, ReasonKind
from bitsweep.text import labels, phrases

NEEDS_GPU = "needs a GPU, and no node has one"

CLAUSES: dict[ReasonKind, str] = {
    "unreachable": "no node of its hardware class is in the cluster",
    "fix_offline": "its machine cannot join; run the --plan file there with --fix, and add what it writes",
    "probe_unsupported": "the probe cannot run it ({message})",
    "probe_failed": "the probe failed ({message})",
    "probe_lost": "the probe was lost ({message})",
    "side_did_not_run": "{setting} is {status}",
    "no_shared_size": "no size ran on both sides",
    "empty_output": "the output is empty or all NaN",
    "same_effective_value": "both ran with {setting}",
    "other_inputs": "the task made other inputs than were measured; put back any data that has changed, and draw "
    "random values from the case or from case.seed",
    "raised_at_size": "at {at} it raised {error}",
    "not_reproduced": "another process did not show the change",
    "cannot_be_traced": "this kind of workload cannot be traced",
    "tracing_disturbs": "tracing changes the output's bits, so a trace would show nothing",
    "tracing_raised": "it could not be traced ({error})",
    "no_operator_differs": "no traced operator shows the difference",
    "only_further_trials": "only further trials show the difference",
    "not_lined_up": "the two sizes' values could not be lined up at every operator, as when rows are grouped anew",
    "did_not_recur": "the variation did not show again when it was looked for",
    "in_another_process": "the work ran in another process, reached through {route}",
    "other_shapes": "the sides run their operators on arrays of other shapes, which cannot be compared one by one",
    "compiled_code": "compiled code has no operators to trace, and running it eagerly gives other bits",
    "other_ranks": "the sides share the work among other numbers of processes",
    "other_weights": "the sides' optimizers hold other weights, or other pieces of them",
    "to_no_effect": "the first one that differs does so by more than rounding, and the step's result does not",
    "opaque_tensor": "the values in a sparse, quantized or nested tensor, or in a subclass, cannot be followed",
    "sharded": "weights that are sharded among ranks cannot be followed",
    "not_torch": "no process of the command was seen to use torch",
    "too_many_operators": "the step runs more than {most:,} operators",
    "offline_step": "a machine that cannot join sends the operators of its first step alone",
    "same_as_eager": "it gives the same bits when it runs eagerly, in the trials that were tried",
    "compiles_otherwise": "compiling it anew gives other bits than the series had",
    "hooks_disturb": "looking at the modules' inputs changes the output's bits",
    "too_many_modules": "only {most} modules are compiled alone",
    "no_node_differs": "no value that can be fetched without changing the output's bits differs",
    "not_sampled": "{framework} runs its kernels where they cannot be sampled",
    "no_perf_events": "sampling needs Linux's perf events, which {platform} lacks",
    "sampling_refused": "sampling is not permitted (perf_event_open: {error}); it needs "
    "kernel.perf_event_paranoid at 2 or less and, in a container, that system call allowed",
    "no_sampling_buffer": "the sampling buffer could not be mapped: {error}",
    "nothing_stands_out": "no native function takes enough of the call's time to stand out",
    "generated_code": "it runs in code generated at run time",
    "no_symbol": "it runs in code of {library} that has no symbol",
    "empty_profile": "the profiler listed no kernel; it needs CUPTI",
    "not_a_sum": "it is not a plain sum of values or of products",
    "other_dtype": "orders are recovered in float32 and float64 only",
    "no_float_operand": "no float array is among its arguments, so its terms cannot be set",
    "mixed_dtypes": "its operands are of several types, {dtypes}",
    "not_finite": "the value is not finite",
    "changes_its_operands": "the call changes its own operands",
    "narrower_type": "it computes in a narrower type than {dtype}",
    "raised_on_probing_values": "it raised on the probing values ({error})",
    "no_fixed_order": "it does not add its terms two at a time in a fixed order",
    "too_large_to_probe": "its weight is too large a part of the model to be copied and probed",
    "too_slow_to_probe": "the call is too slow to probe",
    "probing_timed_out": "probing its {terms:,} terms took over {seconds} s",
    "no_plain_layout": "its {terms:,} terms are too many to probe one by one, and fit no plain layout",
    "too_long_to_replay": "it is too long to replay",
    "replay_differs": "its replay gives other bits",
    "cannot_be_replayed": "this kind of workload cannot be written as one",
    "no_stand_in": "scripts cannot be written for {framework}",
    "installed_module": "the task is in an installed module",
    "uses_bitsweep": "the task uses {name}, and a script runs without bitsweep",
    "setting_has_no_line": "bitsweep itself applies {setting}, and has no line for it",
    "input_too_large": "an input is too large to write out",
    "script_raised": "the one that was written raised {error}",
    "script_shows_nothing": "the one that was written did not show the difference on its own random inputs",
    "script_shows_more": "the one that was written showed a far larger difference than the task does",
    "script_differs": "the operator gives other bits in a process of its own, so the command sets up more than "
    "these settings do",
    "not_one_operator": "it is no single operator of torch's own",
    "other_strides": "the sides hold the operator's inputs with other strides or at other offsets",
    "offline_operator": "one side is on a machine that cannot be asked to run the operator again",
    "bits_change": "the bits change at {at}",
    "does_not_repeat": "the bits do not repeat at {at}",
    "differs_by_process": "two processes still give other bits",
    "raised": "it raised {error}",
    "changes_result": "it changes the result by more than rounding at {at}",
    "depends_on_position": "a row's bits depend on its position",
    "depends_on_other_rows": "a row's bits depend on the other rows",
    "too_slow_to_measure": "at {slowdown:.0f}× the time it is too slow to measure",
    "still_differs": "the bits still differ from {others}",
    "nothing_to_compare": "the other side was not measured with it, or agreed without it, so nothing shows that it helps",
    "not_rounding": "this is not rounding, so no numeric remedy is offered: mend the computation",
    "fresh_trials_agree": "another process did not show the fault, so no remedy can be tested",
    "fix_command": "remedies are tried on functions. For a command, sweep the setting that you would change, such as "
    "threads, deterministic or env.MKL_CBWR",
    "told": "{message}",
}


def clause(reason: Reason, label: str = "size") -> str:
    """Put a reason in words. `label` is what the series calls its size."""
    values = dict(reason.values)
    if "setting" in values:
        values["setting"] = phrases.settings(values["setting"])
    if "others" in values:
        values["others"] = phrases.listed(phrases.settings({axis: value}) for axis, value in values["others"])
    return CLAUSES[reason.kind].format(at=labels.at(label, values.get("size")), **values)


def not_repeated(reason: Reason, label: str) -> str:
    return f"it could not be run again in another process: {clause(reason, label)}"
