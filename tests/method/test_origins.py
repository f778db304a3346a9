"""Lining up two lists of operators."""

import pytest

from bitsweep.method import origins
from bitsweep.protocol.commands import Inside, Read, Traced
from bitsweep.protocol.explaining import Step


def side(*calls, rank=0, batches=()):
    """Each call is "operator read>output", where a read is a digest and may end in @ and its writer's place."""
    trace = []
    for index, call in enumerate(calls):
        operator, flow, *numbers = call.split()
        read, output = flow.split(">")
        digest, _, writer = read.partition("@")
        trace.append(
            Traced(
                step=Step(operator=operator),
                phase="forward",
                index=index,
                kind="collective" if operator == "allreduce" else "plain",
                reads=(Read(name="self", digest=digest, writer=int(writer) if writer else None),),
                numbers=dict(number.split("=") for number in numbers),
                outputs=output,
            )
        )
    return Inside(rank=rank, trace=tuple(trace), batches=batches)


def found(first, second):
    return [(origin.kind, origin.step.operator, origin.rank) for origin in origins.find(first, second).every]


PLAIN = side("mm a>b", "relu b@0>c", "sum c@1>d p=1")


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (("mm a>B", "relu B@0>C", "sum C@1>D p=1"), [("arithmetic", "mm")]),
        (("mm a>B", "relu B@0>C", "sum C@1>D p=2"), [("arithmetic", "mm"), ("argument", "sum")]),
        (("mm A>B", "relu B@0>C", "sum C@1>D p=1"), [("outside", "mm")]),
        (("mm a>b", "relu B@0>C", "sum C@1>D p=1"), [("other_part", "relu")]),
        (("mm a>b", "clone b@0>b", "relu b@1>C", "sum C@2>D p=1"), [("arithmetic", "relu")]),
        (("mm a>b", "mul b@0>B", "relu B@1>C", "sum C@2>D p=1"), [("operators", "mul")]),
        (("mm a>b", "relu b@0>c", "sum c@1>d p=2"), []),
    ],
)
def test_only_what_does_not_merely_pass_a_difference_on_is_an_origin(calls, expected):
    assert found([PLAIN], [side(*calls)]) == [(*origin, 0) for origin in expected]


def test_a_collective_is_to_blame_only_if_no_rank_put_other_values_in():
    def ranks(own, total):
        return [
            side(f"mm a>{part}", f"allreduce {part}@0>", f"div {total}@1>{total}", rank=rank)
            for rank, part in enumerate(("b", own))
        ]

    assert found(ranks("c", "t"), ranks("C", "T")) == [("arithmetic", "mm", 1)]
    assert found(ranks("c", "t"), ranks("c", "T")) == [("collective", "allreduce", 0)]


def test_other_numbers_of_ranks_are_not_lined_up():
    assert origins.find([PLAIN], [PLAIN, side("mm a>b", rank=1)]).reason.kind == "other_ranks"


@pytest.mark.parametrize(
    ("batches", "expected"), [(("8 a", "8 B"), True), (("8 a",), False), (("4 A", "4 B"), False)]
)
def test_only_other_rows_in_batches_of_one_size_are_another_order(batches, expected):
    assert origins.other_order([side(batches=("8 a", "8 b"))], [side(batches=batches)]) is expected
