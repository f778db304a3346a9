import random
from collections import Counter

import pytest

from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.measuring import MeasureRequest
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings
from bitsweep.results import Hardware
from bitsweep.schedule.placement import LARGEST_UNIT, Node, Pool

TASK = TaskRef(name="t", module="t", function="t", root="/", path=None, files={})


def pool_of(*sizes, gpu=None):
    seen = HardwareClass(id="c", hardware=Hardware(cpu="c", gpu=gpu))
    return Pool([Node(f"n{index}", "", cpus, gpus, seen) for index, (cpus, gpus) in enumerate(sizes)])


def add(pool, key, count=1, threads=1, device="cpu"):
    settings = Settings(threads=threads, device=device)
    common = {"hardware": "c", "task": TASK, "sizes": (), "search": "exhaustive", "trials": 1, "seed": 0}
    for index in range(count):
        pool.add(
            key, Job(request=MeasureRequest(series=f"{key}{index}"), settings=settings, timeout=1, **common)
        )


def handed_over(pool):
    return list(iter(pool.next_unit, None))


def test_a_series_reserves_its_threads_on_the_nodes_that_have_them():
    pool = pool_of((2, 0), (4, 0))
    add(pool, "a", threads=3)
    [unit] = handed_over(pool)
    assert (unit.cpus, unit.gpus, unit.nodes) == (3, 0, {"n1"})


def test_more_threads_than_any_node_has_take_the_largest_whole():
    pool = pool_of((2, 0), (4, 0))
    add(pool, "a", threads=64)
    [unit] = handed_over(pool)
    assert (unit.cpus, unit.nodes) == (4, {"n1"})
    pool.set_nodes(pool.nodes[:1])
    pool.finish(unit)
    [unit] = handed_over(pool)
    assert (unit.cpus, unit.nodes) == (2, {"n0"})


def test_cpu_work_neither_holds_a_gpu_nor_gets_ahead_of_work_that_needs_one():
    pool = pool_of((4, 2))
    add(pool, "cpu", 1000)
    add(pool, "gpu", 1000, device="cuda")
    units = handed_over(pool)
    assert [unit.gpus for unit in units] == [1, 1, 0, 0]
    units[0].jobs.clear()
    pool.finish(units[0])
    assert [unit.gpus for unit in handed_over(pool)] == [1]


def test_a_series_reserves_all_of_a_nodes_unlike_gpus():
    pool = pool_of((8, 2), (8, 2), gpu="A100 + T4")
    add(pool, "gpu", 1000, device="cuda")
    assert [unit.gpus for unit in handed_over(pool)] == [2, 2]


def test_a_free_core_goes_on_with_the_group_whose_probe_is_warm():
    pool = pool_of((1, 0))
    for key in "abc":
        add(pool, key, 100)
    order = []
    while unit := pool.next_unit():
        order.append(unit.group.key)
        unit.jobs.clear()
        pool.finish(unit)
    assert order == sorted(order)


@pytest.mark.parametrize("seed", range(20))
def test_every_job_is_answered_once_and_the_work_in_flight_is_bounded(seed):
    rng = random.Random(seed)
    sizes = [(rng.randint(1, 8), rng.randint(0, 2)) for _ in range(rng.randint(1, 4))]
    pool, total = pool_of(*sizes), 0
    for group in range(rng.randint(1, 150)):
        total += (count := rng.randint(1, 40))
        add(pool, f"{group}-", count, rng.choice([1, 1, 2, 16]), rng.choice(["cpu", "cpu", "cuda"]))
    answered, flying = Counter(), []
    while pool.busy:
        flying += handed_over(pool)
        assert 0 < sum(unit.cpus for unit in flying) <= sum(cpus for cpus, _ in sizes)
        assert sum(unit.gpus for unit in flying) <= sum(gpus for _, gpus in sizes)
        assert all(unit.nodes and len(unit.jobs) <= LARGEST_UNIT for unit in flying)
        unit = flying.pop(rng.randrange(len(flying)))
        for _ in range(rng.choice([len(unit.jobs), len(unit.jobs) // 2])):
            answered[unit.jobs.popleft().series] += 1
        pool.finish(unit)
    assert (len(answered), set(answered.values())) == (total, {1})


def test_series_that_share_a_probe_on_a_gpu_stay_together():
    pool = pool_of((16, 2), gpu="g")
    for key in "abc":
        add(pool, key, 6, device="cuda")
    assert [len(unit.jobs) for unit in handed_over(pool)] == [6, 6]


def test_a_lone_group_is_split_among_idle_gpus():
    pool = pool_of((16, 3), gpu="g")
    add(pool, "a", 6, device="cuda")
    assert [len(unit.jobs) for unit in handed_over(pool)] == [2, 2, 2]


def test_the_next_probe_starts_on_a_core_that_would_wait_and_its_group_comes_next():
    pool = pool_of((2, 0))
    for key in "abc":
        add(pool, key, threads=2)
    order = []
    while unit := pool.next_unit():
        order.append((unit.group.key, unit.starts_too and unit.starts_too.key))
        unit.jobs.clear()
        pool.finish(unit)
    assert order == [("a", "b"), ("b", "c"), ("c", None)]
