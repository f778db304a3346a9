"""What changes and whether to worry, on made-up results."""

import re
from dataclasses import replace

import numpy as np
import pytest

import bitsweep
from bitsweep.publish import export, summary
from bitsweep.results import Cause, Output, Variation
from bitsweep.text import answer, terms
from support.made_up import crossing, results, series, words


def worry(*members, crossings=()):
    return " ".join(answer.of(results(*members, crossings=crossings)).worry)


def changes(*members, crossings=()):
    return " ".join(answer.of(results(*members, crossings=crossings)).changes)


def with_threshold(original, **fields):
    return replace(original, thresholds=(replace(original.thresholds[0], **fields),))


def test_ordinary_rounding_is_called_harmless_with_its_size():
    assert worry(series([4])) == (
        "No need to worry, unless you need equal bits. It is ordinary rounding: both sides compute the same "
        f"mathematics, and differ by up to {2 * 2**-23:.2g} of the output's largest value."
    )
    assert worry(series()) == ""


@pytest.mark.parametrize(
    ("fields", "start", "word"),
    [
        ({"verdict": "not_rounding"}, "Worry about this.", "look for a bug"),
        ({"amplified": True}, "Worry about this.", "size of the output"),
        ({"nonfinite": (0, 3)}, "Worry about this.", "overflows"),
        ({"verdict": "undetermined"}, "This may matter.", "could not tell"),
        ({"argmax_flips": True}, "This may matter.", "flips a choice"),
        ({"max_eps": 1e6}, "This may matter.", "0.12 of the output"),
        ({"computed_in": "bfloat16"}, "This may matter.", "0.016 of the output"),
    ],
)
def test_nothing_else_is_called_harmless_however_much_ordinary_rounding_is_beside_it(fields, start, word):
    odd = with_threshold(series([4], threads=9), **fields)
    text = worry(*(series([4], threads=n) for n in range(1, 5)), odd)
    assert (text.startswith(start), word in text, text.endswith("The rest is ordinary rounding.")) == (
        True,
    ) * 3


def test_a_few_eps_of_a_half_type_are_not_called_harmless():
    assert worry(series([4], dtype="bfloat16")).startswith("This may matter.")
    mixed = replace(series([4]), output=Output(dtypes={"logits": "float16"}, values=9, nonfinite=0))
    assert worry(with_threshold(mixed, fields=("logits",))).startswith("This may matter.")


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"verdict": None}, "not been checked"),
        ({"growth": "grows"}, "grows"),
        ({"verdict": "not_rounding"}, "bug"),
    ],
)
def test_a_crossing_counts_as_a_threshold_does(fields, word):
    a, b = series([4], threads=1), series([4], threads=2)
    text = worry(a, b, crossings=[crossing(a, b, **fields)])
    assert (word in text, "No need" in text) == (True, False)


@pytest.mark.parametrize(
    ("flips", "compare", "said"), [(False, "rows", True), (True, "rows", False), (False, "settings", False)]
)
def test_tokens_are_said_to_stay_only_if_they_were_compared_and_did(flips, compare, said):
    def choose(x):
        scores = x * (1 + 2 * np.finfo(x.dtype).eps * (len(x) >= 3))
        return {"scores": scores, "tokens": x.argmax(1) + (flips and len(x) >= 3)}

    x = np.random.default_rng(0).standard_normal((4, 8), np.float32)
    text = changes(bitsweep.check(choose, x, compare={"tokens": compare}))
    assert "change at batch size 3." in text
    assert text.endswith("Those of tokens do not, on the inputs measured.") == said


def test_nondeterminism_leads_and_is_not_called_harmless():
    noisy = replace(
        series([2], threads=2),
        verdict="nondeterministic",
        nondeterministic_from=6,
        variation=Variation(size=6, max_abs=0.5),
    )
    assert changes(series([2]), noisy).startswith(
        "The bits vary from run to run, from batch size 6, by up to 0.5, only for threads=2."
    )
    assert worry(series([2]), noisy).startswith("This matters")


def test_an_axis_is_blamed_only_if_it_alone_differs_and_both_sides_repeated():
    a, b = series(threads=1), series(threads=2)
    assert "Changing threads changes bits at batch size 5..7." in changes(a, b, crossings=[crossing(a, b)])
    for doubt in ({"repeated": False}, {"also_differs": ("blas",)}):
        assert "no single setting can be blamed" in changes(a, b, crossings=[crossing(a, b, **doubt)])


def test_threads_are_cleared_by_one_thread_and_blamed_by_a_repeated_crossing():
    def said(alone, together, **doubt):
        a, b = series(alone, threads=1), series(together, threads=2)
        return changes(a, b, crossings=[crossing(a, b, **doubt)])

    assert said([2, 4], [2, 4, 8]).endswith(
        "Threading (OpenMP) is not the cause at batch size 2, 4: one thread changes the bits there too. "
        "More threads add changes at 8."
    )
    assert "Threading is the cause" in said([], [8])
    assert "Threading" not in said([], [8], repeated=False)
    assert "More threads" not in said([2], [2, 8], repeated=False)
    unverified = replace(series([2], threads=1), unverified=("threads",))
    assert "Threading" not in changes(unverified, series([2], threads=2))
    assert "Threading" not in changes(series([2], threads=1), series([2], threads=2, blas="blis"))


def traced(original, kernels):
    cause = Cause(summary="", details={"parts": {"where": "mm"}, "operator": "mm", "kernels": kernels})
    return with_threshold(original, cause=cause)


def test_an_operator_and_its_kernels_are_named_only_as_far_as_they_hold():
    a, b = (traced(series([4], blas=name), ["small", "large"]) for name in ("mkl", "blis"))
    assert changes(a, b).endswith(
        "It is traced to mm. Its kernel changes from small to large at batch size 4."
    )
    assert changes(a, traced(b, ["small", "other"])).endswith("It is traced to mm.")
    assert "What was examined is traced to mm." in changes(a, b, crossings=[crossing(a, b)])
    assert "traced" not in changes(
        a, with_threshold(b, cause=Cause(summary="", details={"parts": {"kernel": "k"}}))
    )


def test_a_setting_is_cleared_only_if_it_reached_the_code_wherever_the_bits_agreed():
    a, b, c, d = (series(task=task, threads=n) for task in "pq" for n in (1, 2))
    links = [crossing(a, b, status="same"), crossing(c, d, status="same", unverified=True)]
    assert changes(a, b, crossings=links[:1]).endswith("No change was seen with threads.")
    assert "was seen" not in changes(a, b, c, d, crossings=links)


@pytest.mark.parametrize("label", ["rows", "values", "dimensions", "T", "seq_len"])
def test_a_label_is_never_inflected_or_left_bare_before_a_number(label):
    a, b, c = (
        replace(series(sizes, threads=n), label=label) for n, sizes in enumerate([range(3, 65), [2], []], 1)
    )
    sweep = results(
        a, b, c, crossings=[crossing(a, b, differs=((1, 64),)), crossing(a, c, differs=((1, 64),))]
    )
    for text in (words(summary.text(sweep)), words(summary.full(sweep)), a.summary, c.summary):
        assert label in text
        assert not re.search(rf"(every|measured|the) {label}\b|\b{label} \d|{label}s", text), text


@pytest.mark.parametrize(
    "show", [summary.text, summary.full, export.markdown, lambda sweep: sweep.series[0].summary]
)
def test_each_term_that_is_used_is_explained_once(show):
    a, b = series([4], threads=1), series([4, 8], threads=2)
    text = words(show(replace(results(a, b, crossings=[crossing(a, b)]), pending=2, complete=False)))
    used = [term for term in terms.TERMS if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)]
    assert "eps" in used
    assert [text.count(f"{term}: {terms.TERMS[term]}") for term in used] == [1] * len(used)


def test_a_path_or_a_setting_is_no_use_of_a_term():
    assert terms.Key().under("runs/series/x params.eps=1 time_series") == ""
