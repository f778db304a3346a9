from dataclasses import replace

import pytest

from bitsweep.method.compare import compare
from bitsweep.text import comparison
from support.made_up import results, run

STOPPED = {"stopped": True}


def varying(series, first):
    steady = {step: digest for step, digest in series.digests.items() if step < first}
    return replace(series, verdict="nondeterministic", nondeterministic_from=first, digests=steady)


@pytest.mark.parametrize(
    ("after", "status", "said"),
    [
        (run("aaaa"), "same", "No difference in 1 shared series, over 4 steps and the files under {out}."),
        (replace(run("aaaa"), task="new.py"), "same", "No difference in 1 shared series"),
        (run("aabb", "g"), "differs", "The runs first part at step 3."),
        (run("aaaa", "g"), "differs", "every step agrees, and then the files under {out} differ"),
        (run("aaaa", ""), "differs", "every step agrees, and then the files under {out} differ"),
        (run("aa"), "differs", "it takes 4 steps in A, and 2 steps in B\n"),
        (run("aaaaa", "", STOPPED), "differs", "it takes 4 steps in A, and at least 5 steps in B\n"),
        (run("aa", "checkpoint", STOPPED), "same", "No difference in 1 shared series, over 2 steps."),
        (run("aaaa", "", STOPPED), "same", "Not compared: the files under {out}, since size= ended a run"),
        (run("ab", "", STOPPED), "differs", "the runs part at step 2\n"),
        (varying(run("aaaa"), 3), "differs", "it repeats its own bits in A, and not in B"),
        (run("bbbb", command={"step": "module"}), "cannot_tell", "a step is another thing in each"),
        (run("aaaa", "g", {"unsteady": ("time",)}), "cannot_tell", "the files cannot be compared"),
    ],
)
def test_a_later_sweep_of_a_command_is_compared_step_by_step(after, status, said):
    first, second = results(run("aaaa")), results(after)
    compared = compare(first, second)
    text = comparison.text(compared, first, second)
    assert (compared.status, compare(second, first).status) == (status, status)
    assert said in text and "threshold" not in text and "inputs" not in text


def test_a_command_with_no_steps_differs_in_its_files_and_at_no_step():
    first, second = results(run("")), results(run("", "g", {"arguments": ("python", "train.py", "--new")}))
    compared = compare(first, second)
    [change], text = compared.changes, comparison.text(compared, first, second)
    assert (compared.status, change.files, change.bits) == ("differs", True, ())
    assert "step" not in text and "-> python train.py --new" in text
