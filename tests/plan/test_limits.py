"""Each limit is checked before the work that it bounds.

Nothing is timed. Either the input would take hours or all memory if it were worked through, or the work is counted.
"""

import pytest
import yaml
from omegaconf import Node

from bitsweep.core.errors import UserError
from bitsweep.plan import hydra_internals, limits, matrix, sources
from support.probing import plan_of


def commas(items):
    return ",".join(map(str, items))


def tower(first, each, height=30):
    """Keys that each hold `each(the one before)`."""
    return f"_0: {first}\n" + "".join(f"_{n + 1}: {each(f'_{n}')}\n" for n in range(height))


@pytest.fixture(autouse=True)
def task(write):
    write("any.py", "def task(case, **keywords): ...")


def plan_of_file(write, text, *overrides):
    return plan_of(write("my.yaml", f"task: any.py:task\n{text}"), *overrides)


BOMBS = {
    "strings": (tower("xx", lambda key: f"${{{key}}}" * 10), "10,000,000 characters"),
    "selected strings": (tower("xx", lambda key: f"${{oc.select:{key}}}" * 10), "10,000,000 characters"),
    "lists": (tower("[1]", lambda key: [f"${{{key}}}"] * 10), "100,000 values"),
    "lists in strings": (tower("[1]", lambda key: [f"x${{{key}}}"] * 10), "10,000,000 characters"),
    "decoded": (
        tower("'1'", lambda key: "'[" + commas([rf"\${{oc.decode:\${{{key}}}}}"] * 10) + "]'")
        + "_end: ${oc.decode:${_30}}",
        "200,000 interpolations",
    ),
    "merge keys": (
        "_0: &_0 {a: 1}\n" + "".join(f"_{n + 1}: &_{n + 1} {{<<: [*_{n}, *_{n}]}}\n" for n in range(60)),
        "100,000 values",
    ),
    "created from aliases": (
        "_a: ${oc.create:'[&a0 [1], " + commas(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(25)) + "]'}",
        "100,000 values",
    ),
    "aliases of a long text": (
        f"_a: &a {'x' * 700_000}\nparams.a: [[{commas(['*a'] * 50_000)}]]",
        "10,000,000 characters",
    ),
    "a long text in each series": (
        f"params: {{a: {'x' * 900_000}, b: [{commas(range(400))}], c: [{commas(range(400))}]}}",
        "(the longest is in params.a)",
    ),
    "a long resolver": (f"_a: ${{oc.create:[{commas([1] * 400_000)}]}}", "30,000 characters"),
    "a long number": (f"params.a: {':'.join('1' * 400_000)}", "3,500 characters"),
    "deep lists": ("_a: " + "[" * 900_000, "32 levels"),
    "deep mappings": ("_a: " + "{a: " * 200_000, "32 levels"),
    "a long defaults list": (f"defaults: [{commas(['absent'] * 5_000)}]", "30,000 characters"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_file_that_expands_without_end_is_refused(write, name):
    text, limit = BOMBS[name]
    with pytest.raises(UserError, match="past the limit") as error:
        plan_of_file(write, text)
    assert limit in str(error.value)


def test_each_interpolation_is_resolved_once(write):
    plan = plan_of_file(write, tower("''", lambda key: f"${{{key}}}" * 10) + "params.a: x${_30}")
    assert plan.points[0].settings["params.a"] == "x"


def test_defaults_that_double_with_each_file_are_refused(write):
    for n in range(40):
        write(f"group/{n}x.yaml", f"defaults: [{n + 1}x@a, {n + 1}x@b]" if n < 39 else "{}")
    with pytest.raises(UserError, match="limit of 1,000 files"):
        plan_of_file(write, "defaults: [group/0x]")


def test_files_are_limited_together(write, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES_READ", 100)
    for name in "ab":
        write(f"group/{name}.yaml", f"# @package _global_\n_a: &a [{commas(range(30))}]\n_b: *a")
    assert plan_of_file(write, "defaults: [group/a]").points
    with pytest.raises(UserError, match="100 values in all"):
        plan_of_file(write, "defaults: [group/a, group/b]")


def test_a_file_on_hydras_search_path_is_limited_too(write):
    write(
        "far/group/a.yaml",
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28)),
    )
    with pytest.raises(UserError, match="100,000 values"):
        plan_of_file(write, "defaults: [group: a]\nhydra: {searchpath: ['file://far']}")


def test_parsing_stops_at_the_first_value_past_the_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES", 50)
    with pytest.raises(UserError, match="50 values"):
        plan_of_file(write, f"size: [{commas(range(1, 10_000))}]\nthis line is broken: : [")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([f"params.a{n}=range(1,100000)" for n in range(10_000)], "100,000 values in all"),
        (["params.a=range(1,inf)"], "100,000 values"),
        (["params.a=range(0,1,1e-320)"], "100,000 values"),
        (["params.a=range(0,1" + "0" * 400 + ")"], "100,000 values"),
        (["params.a=shuffle(range(1,1000000000000))"], "100,000 values"),
        (["params" + ".a" * 5_000 + "=1"], "nested too deeply"),
        ([f"env.A{n}=1,2" for n in range(100)], "over 10^18 combinations (2 env.A0 × "),
    ],
)
def test_overrides_that_expand_without_end_are_refused(overrides, message):
    with pytest.raises(UserError) as error:
        plan_of("task=any.py:task", *overrides)
    assert message in str(error.value)


def counting(monkeypatch, holder, name):
    calls, original = [], getattr(holder, name)
    monkeypatch.setattr(holder, name, lambda *args, **kwargs: calls.append(1) or original(*args, **kwargs))
    return calls


def test_too_many_cells_are_refused_before_a_series_is_made(monkeypatch):
    made = counting(monkeypatch, matrix, "Point")
    with pytest.raises(UserError, match="1,000 series of 200,000 sizes"):
        plan_of("task=linear", "threads=range(1,1001)", "size=1..200000", "search=exhaustive")
    assert not made


def test_cells_are_counted_after_folding():
    plan = plan_of("task=softmax,linear", "params.inputs=range(1,100)", "size=1..1e6", "search=exhaustive")
    assert len(plan.points) == 100


def test_long_lists_go_through_no_slow_parser(write, monkeypatch):
    nodes = counting(monkeypatch, Node, "__init__")
    scanned = counting(monkeypatch, yaml.SafeLoader, "get_token")
    parsed = [counting(monkeypatch, hydra_internals, name) for name in ("parse_value", "parse_interpolation")]
    sizes = commas(f'"${{_one}}{n}"' for n in range(0, 4_000, 2))
    words = commas(f"w{n}: {n}" for n in range(2_000))
    pairs = commas(f"[{n},a b,'c']" for n in range(2_000))
    plan = plan_of_file(write, f"_one: 1\nsize: [{sizes}]\nparams.a: {{{words}}}", f"params.b=[[{pairs}]]")
    settings = plan.points[0].settings
    assert (len(plan.sizes), settings["params.a"]["w7"], settings["params.b"][7]) == (
        2_000,
        7,
        [7, "a b", "c"],
    )
    assert (len(nodes) < 100, scanned, parsed) == (True, [], [[], []])


def test_a_file_of_many_tasks_is_parsed_once_for_them_all(write, monkeypatch):
    write("many.py", "".join(f"def task{n}(case): ...\n" for n in range(50)))
    parsed = counting(monkeypatch, sources, "parse")
    assert len(plan_of(f"task={commas(f'many.py:task{n}' for n in range(50))}").tasks) == 50
    assert len(parsed) < 5


def test_a_large_file_may_hold_what_only_pyyaml_reads(write):
    plan = plan_of_file(write, f'# {"x" * 50_000}\nparams.a: "\\udc80"')
    assert plan.points[0].settings["params.a"] == "\udc80"
