"""A sweep's config.yaml gives the same plan again."""

import dataclasses
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bitsweep.core import records
from bitsweep.plan import interpolation
from support.probing import plan_of

AWKWARD = [
    *(
        "${HOME}",
        r"\${HOME}",
        r"\\${a}",
        "${",
        "a\\",
        "???",
        "1e3",
        "1.0e+3",
        "010",
        "0x1f",
        "1:30",
        "null",
        "~",
        "off",
    ),
    *(
        "",
        " a ",
        "a\nb\n",
        "\r",
        "\x85",
        "\u2028",
        "\t",
        "\0",
        "\ufeff",
        "é😀",
        "\udc80",
        "*a",
        "<<",
        "=",
        "2026-01-01",
    ),
    *("a, b", "# a", "word  " * 60, 0, -0.0, 1.0, 1e16, 1e-7, 10**30, True, None, [], {}, [[1]]),
]


def kept(plan):
    """All that the config decides, as JSON, in which 1 is not 1.0. The name is that of the file."""
    return json.dumps(records.encode(dataclasses.replace(plan, id="", name="", created="")))


def again(write, plan):
    return plan_of(write("elsewhere/config.yaml", plan.config.encode()))


def with_values(write, values):
    """Plan a sweep that has each of these as a value of a keyword, as a key inside one, and in a rule."""

    def typed(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{text(key)}: {typed(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(typed, value))}]"
        if isinstance(value, float):
            return f"!!float '{value!r}'"
        return text(interpolation.escape(value)) if isinstance(value, str) else json.dumps(value)

    def text(value):
        return '"' + "".join(f"\\U{ord(character):08x}" for character in value) + '"'

    write("any.py", "def task(case, **keywords): ...")
    keyed = {value: value for value in values if isinstance(value, str) and len(value) < 100}
    params = {"a": [*values, "last"], "b": [keyed]}
    rule = {"params.a": values[:1]}
    return plan_of(write("my.yaml", f"task: any.py:task\nparams: {typed(params)}\nexclude: [{typed(rule)}]"))


def test_awkward_values_come_back_as_they_were(write):
    plan = with_values(write, AWKWARD)
    assert repr([point.settings["params.a"] for point in plan.points]) == repr([*AWKWARD[1:], "last"])
    assert kept(again(write, plan)) == kept(plan)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(
        st.text("\\${}? 'e1\n") | st.text() | st.floats(allow_nan=False, allow_infinity=False), min_size=1
    )
)
def test_any_values_come_back_as_they_were(write, values):
    plan = with_values(write, values)
    assert kept(again(write, plan)) == kept(plan)


@pytest.mark.parametrize(
    "overrides",
    [
        [r"params.inputs=\${HOME}", r"env.A=\${B},1e3,null,'null'", r"question='Is \${this} 1e3?'"],
        ["size=range(1,4000,2)", "timeout=1e-3", "seed=1e15", "hardware=1e3,epyc"],
        ["mlflow.experiment=010", "cluster.cpus=2", "cluster.address=local", "explain=yes"],
    ],
)
def test_variables_sizes_and_options_come_back(write, overrides):
    plan = plan_of("task=linear", *overrides)
    assert kept(again(write, plan)) == kept(plan)


def test_prompts_are_found_where_the_first_sweep_found_them(write, monkeypatch):
    write("exp/prompts.txt", "One\nTwo")
    plan = plan_of(write("exp/my.yaml", "task: hf_generate\nparams.prompts: prompts.txt"))
    monkeypatch.chdir("/")
    assert again(write, plan).tasks == plan.tasks


def test_a_secret_is_hidden_and_the_file_still_reads(write, monkeypatch):
    secret = "it's a long passphrase " * 8 + "end"
    monkeypatch.setenv("MY_PASSWORD", secret)
    plan = plan_of(
        "task=linear", "mlflow.experiment=${oc.env:MY_PASSWORD}", "mlflow.uri='https://me:hunter2@host'"
    )
    assert ("passphrase" in plan.config, "hunter2" in plan.config) == (False, False)
    assert again(write, plan).mlflow == {"uri": "https://me:***@host", "experiment": "***"}
