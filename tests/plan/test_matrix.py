"""Folding the product into series, and drawing its crossings."""

import itertools

import pytest

from bitsweep.axes import catalog
from bitsweep.plan import build, exclusion
from bitsweep.publish import preview
from bitsweep.schedule.executor import process_key
from support.probing import plan_of

ALWAYS = {"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1}


def extras(plan):
    return [{k: v for k, v in point.settings.items() if ALWAYS.get(k) != v} for point in plan.points]


def links(plan):
    return [(link.axis, link.values) for link in plan.links]


def test_cuda_flags_give_one_cpu_series_that_is_crossed_with_each_cuda_one():
    plan = plan_of("task=conv2d", "device=cpu,cuda", "cudnn.benchmark=false,true", "tf32=false,true")
    assert extras(plan).count({}) == 1
    assert len(plan.points) == 5
    assert links(plan).count(("device", ("cpu", "cuda"))) == 4
    assert links(plan).count(("tf32", (False, True))) == 2


def test_a_value_of_another_device_is_dropped():
    plan = plan_of("task=linear", "device=cpu,cuda", "blas=mkl,openblas,cublaslt")
    assert extras(plan) == [{"blas": "mkl"}, {"blas": "openblas"}, {"device": "cuda", "blas": "cublaslt"}]
    assert [values for axis, values in links(plan) if axis == "blas"] == [("mkl", "openblas")]
    assert extras(plan_of("task=linear", "device=cpu,cuda", "blas=mkl")) == [
        {"blas": "mkl"},
        {"device": "cuda"},
    ]


def test_keywords_fold_for_a_task_that_lacks_them():
    plan = plan_of("task=linear,softmax", "params.inputs=8,16")
    assert [(p.task, p.settings.get("params.inputs")) for p in plan.points] == [
        ("linear", 8),
        ("linear", 16),
        ("softmax", None),
    ]


def test_task_dtype_and_params_are_not_crossed_and_variants_are():
    assert not plan_of("task=linear,softmax", "dtype=fp32,fp64", "params.inputs=8,16").links
    assert links(plan_of("task=linear", "variant.inputs=8,16")) == [("variant.inputs", (8, 16))]


def test_every_pair_is_crossed_in_the_order_given_and_only_neighbours_past_eight():
    assert [values for _, values in links(plan_of("task=linear", "threads=4,1,2"))] == [
        (4, 1),
        (4, 2),
        (1, 2),
    ]
    assert len(plan_of("task=linear", "threads=range(1,9)").links) == 28
    assert len(plan_of("task=linear", "threads=range(1,10)").links) == 8


def test_exclude_matches_requested_values_and_defaults():
    plan = plan_of(
        "task=linear",
        "threads=1,2,3",
        "dtype=fp32,fp64",
        "exclude=[{framework:torch,dtype:fp64,threads:[2,3]}]",
    )
    assert extras(plan) == [{}, {"threads": 2}, {"threads": 3}, {"dtype": "float64"}]


def test_only_task_dtype_and_keywords_share_a_probe():
    def probes(*arguments):
        plan = plan_of("task=linear,conv2d", "dtype=fp32,fp64", "params.inputs=8,16", *arguments)
        return len({process_key(plan.tasks[point.task], point.settings) for point in plan.points})

    assert probes() == 1
    assert probes("threads=1,2", "env.A=1,2") == 4
    assert probes("device=cuda", "cudnn.benchmark=true") == 6


def test_the_preview_counts_probes_and_gpus_as_the_scheduler_does(write):
    write("mine.py", "def a(case, inputs=1): ...\ndef b(case): ...")
    arguments = ["default", "task=linear,softmax,mine.py:a,mine.py:b", "params.inputs=8,16", "env.A=null,1"]
    planned = build.build(arguments)
    plan, counts = planned.plan, preview.document(planned)["counts"]
    assert counts["probes"] == len({process_key(plan.tasks[p.task], p.settings) for p in plan.points})
    assert counts["need_gpu"] == sum(catalog.resources(p.settings).gpu for p in plan.points)


@pytest.mark.parametrize(
    "rules",
    [
        [],
        [{"a": [1]}],
        [{"a": [2, 7], "c": [[1.0, {"k": 2}]]}, {"c": [None], "b": ["only"]}],
        [{"unswept": [None], "a": [2]}, {"unswept": [1]}, {"b": ["other"]}],
    ],
)
def test_rules_exclude_what_a_test_of_each_combination_would(rules):
    swept = {"a": [1, 1.0, 2], "b": ["only"], "c": [None, [1, {"k": 2}]], "d": [True, False]}
    combinations = (dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values()))
    assert exclusion.included(swept, rules) == [
        not any(all(each.get(name) in values for name, values in rule.items()) for rule in rules)
        for each in combinations
    ]
