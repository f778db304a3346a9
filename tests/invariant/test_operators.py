"""Each replaced operator means what torch's own does, errs no more than twice as much, and ignores its batch."""

import itertools
import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import bitsweep
from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.operators import REPLACEMENTS
from support import invariant_cases as cases

DTYPES = [getattr(torch, name) for name in cases.DTYPES]


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def switched(function, *args, **kwargs):
    with bitsweep.invariant(strict=True):
        return function(*args, **kwargs)


def same_bits(a, b):
    a, b = (
        x.masked_fill(x.isnan(), math.nan).contiguous().view(torch.uint8) for x in (a.flatten(), b.flatten())
    )
    return torch.equal(a, b)


@pytest.mark.parametrize("dtype", cases.DTYPES)
@pytest.mark.parametrize("name", [name for name in cases.CASES if name != "functions"])
def test_results_are_torchs_but_for_rounding_and_lie_as_torchs_do(name, dtype):
    """Functions are held against float64 below, since what torch gives at infinity depends on the CPU."""
    made, slack = cases.workload(name, dtype), 1e-4 if dtype == "float32" else 0.1
    for ours, stock in zip(switched(cases.results, made), cases.results(made), strict=True):
        assert (ours.shape, ours.dtype, ours.is_contiguous()) == (
            stock.shape,
            stock.dtype,
            stock.is_contiguous(),
        )
        assert (ours - stock).abs().max() <= slack * stock.abs().max().clamp(min=1)


def attend(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=query.shape[2] > 1)


ACCURACY = {
    "one row": (F.linear, [(1, 576), (1536, 576), (1536,)]),
    "many rows": (F.linear, [(64, 1536), (256, 1536), (256,)]),
    "long rows": (F.linear, [(24, 3072), (96, 3072)]),
    "convolution": (F.conv2d, [(2, 64, 14, 14), (32, 64, 3, 3), (32,)]),
    "prefill": (attend, [(1, 2, 300, 64)] * 3),
    "decode": (attend, [(8, 8, 1, 64), (8, 8, 500, 64), (8, 8, 500, 64)]),
    "sum": (lambda x: x.sum(-1), [(500, 999)]),
    "softmax": (lambda x: (3 * x.round(decimals=0)).softmax(-1), [(50, 999)]),
    "layer norm": (lambda x, w, b: F.layer_norm(x, (384,), w, b), [(50, 384), (384,), (384,)]),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ACCURACY)
def test_the_error_is_at_most_twice_torchs(name, dtype):
    function, shapes = ACCURACY[name]
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    exact = function(*(x.double() for x in inputs))
    with bitsweep.invariant():
        ours = function(*inputs)
    assert (ours - exact).norm() <= 2 * (function(*inputs) - exact).norm()


@pytest.mark.parametrize("name", cases.FUNCTIONS)
def test_each_function_is_nearly_always_correctly_rounded(name):
    every_size = torch.randint(-(2**31), 2**31, (200_000,)).int().view(torch.float32)
    edges = torch.tensor([0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan])
    x = torch.cat([every_size[every_size.isfinite()], 3 * torch.randn(200_000), edges])
    exact, ours = cases.FUNCTIONS[name](x.double()), switched(cases.FUNCTIONS[name], x)
    rounded = exact.float()
    assert same_bits(ours[~rounded.isfinite()], rounded[~rounded.isfinite()])
    last_place = (torch.nextafter(rounded.abs(), torch.tensor(math.inf)) - rounded.abs()).double()
    # In GELU's lower tail erf cancels against 1, as it does in torch, and so does the reference's tanh.
    allowed = 0.52 * last_place + (1e-8 * x.abs().clamp(max=6) * (x < 0) if "gelu" in name else 0)
    assert ((ours - exact).abs() <= allowed)[rounded.isfinite()].all()


def test_powers_keep_the_special_cases_of_c():
    values = torch.tensor(
        [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e30, -1e30, math.inf, -math.inf, math.nan]
    )
    assert same_bits(
        switched(torch.pow, values[:, None], values), torch.pow(values[:, None].double(), values).float()
    )


ROWWISE = {
    "linear on a slice": lambda x, w: F.linear(x[:, -1:], w, w[0]),
    "linear, transposed": lambda x, w: F.linear(x.mT.contiguous().mT, w, w[0]),
    "einsum": lambda x, w: torch.einsum("bik,bjk->bij", x, x),
    "pooling": lambda x, w: F.normalize(x.sum(1)),
    "softmax across": lambda x, w: x.softmax(1),
    "logsumexp": lambda x, w: x.logsumexp((1, 2)),
    "einsum of three": lambda x, w: torch.einsum("bi,ij,jk->bk", x[:, 0], w, w[:, :3]),
    "times a count": lambda x, w: x[:, 0] * (x[:, 0, :1] * 1001).long(),
    "over a count": lambda x, w: x[:, 0] / (x[:, 0, :1] * 1001).long(),
    "plus a count": lambda x, w: x[:, 0] + (x[:, 0, :1] * 1001).long(),
    "unfused attention": lambda x, w: F.scaled_dot_product_attention(x, x, x[..., :9], is_causal=True),
    "gates": lambda x, w: F.glu(x) * F.selu(x[..., :20]),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ROWWISE)
def test_a_row_has_the_same_bits_alone_and_at_any_place_in_any_batch(name, dtype):
    x, weight = torch.randn(20, 7, 40).to(dtype), torch.randn(40, 40).to(dtype)
    whole = switched(ROWWISE[name], x, weight)
    for start, stop in (0, 1), (19, 20), (3, 5), (2, 19):
        assert same_bits(switched(ROWWISE[name], x[start:stop].clone(), weight), whole[start:stop])


def by_hand(query, key, value, attn_mask):
    return (query @ key.mT / 4 + torch.where(attn_mask, 0, -1e30).to(query.dtype)).softmax(-1) @ value


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("attention", [F.scaled_dot_product_attention, by_hand])
def test_attention_ignores_padding_on_either_side_and_the_cache(attention, dtype):
    tensors, seen = torch.randn(3, 1, 2, 75, 16).to(dtype), torch.ones(75, 75, dtype=torch.bool).tril()
    alone = switched(attention, *tensors, attn_mask=seen)
    for before, after in (1, 0), (0, 1), (13, 40), (64, 3):
        padded, mask = F.pad(tensors, (0, 0, before, after), value=7), F.pad(seen, (before, after) * 2)
        assert same_bits(switched(attention, *padded, attn_mask=mask)[:, :, before : before + 75], alone)
    for known in (1, 5, 33, 75):
        query, (key, value) = tensors[0, :, :, known - 1 : known], tensors[1:, :, :, :known]
        step = switched(attention, query, key, value, attn_mask=seen[known - 1 : known, :known])
        assert same_bits(step, alone[:, :, known - 1 : known])


def test_fused_attention_ignores_masked_keys_in_the_middle_whatever_they_hold():
    query, key, value = torch.randn(3, 1, 2, 90, 16)
    kept = torch.rand(90) < 0.7
    alone = switched(F.scaled_dot_product_attention, query, key[:, :, kept], value[:, :, kept])
    key[:, :, ~kept] = value[:, :, ~kept] = math.nan
    assert same_bits(switched(F.scaled_dot_product_attention, query, key, value, kept[None]), alone)
    assert not switched(F.scaled_dot_product_attention, query, key, value, torch.zeros(1, 90).bool()).any()


EXACT = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "rsub")},
    **{
        name: lambda x, _, name=name: getattr(F, name)(x)
        for name in ("leaky_relu", "hardswish", "hardsigmoid")
    },
    "reciprocal": lambda x, _: x.reciprocal(),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", EXACT)
def test_arithmetic_that_is_left_to_torch_gives_each_entry_the_bits_that_it_has_alone(name, dtype):
    x, y = (3 * torch.randn(2, 203)).to(dtype)
    with bitsweep.invariant(strict=True):
        for other in (y, 1.234567, torch.tensor(1.234567)):
            parts = [other[i : i + 1] if other is y else other for i in range(len(x))]
            alone = torch.cat([EXACT[name](x[i : i + 1], part) for i, part in enumerate(parts)])
            assert same_bits(EXACT[name](x, other), alone)


def test_an_expanded_weight_a_scaled_half_product_and_a_narrow_mean_are_right():
    x, weight, bias = torch.randn(2, 4, 8, 8), torch.randn(1, 1, 3, 3).expand(4, 1, 3, 3), torch.arange(4.0)
    large = torch.full((1, 2, 64), 40.0).half()
    calls = [
        lambda: F.conv2d(x, weight, bias, groups=4),
        lambda: torch.baddbmm(large[..., :2], large, large.mT, beta=0, alpha=0.125),
        lambda: torch.addmm(bias, weight[:, 0, 0] / 0, weight[:, 0, 0].T, alpha=0),
        lambda: torch.tensor([1e5, -1e5, 3]).mean(0, dtype=torch.float16),
        lambda: (x[0, 0].abs().T ** 1.5).T.view(-1),
    ]
    for call in calls:
        torch.testing.assert_close(switched(call), call())


def test_a_mixture_of_experts_and_a_normalised_weight_mean_what_torchs_do():
    rows, experts, ends = torch.randn(30, 16), torch.randn(4, 16, 8), torch.tensor([3, 3, 25, 30]).int()
    torch.testing.assert_close(
        switched(F.grouped_mm, rows, experts, offs=ends), F.grouped_mm(rows, experts, offs=ends)
    )
    for dim in (0, 2):
        layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 5), dim=dim)
        layer.parametrizations.weight.original0.add_(1)
        torch.testing.assert_close(switched(lambda: layer.weight), layer.weight)  # noqa: B023


def test_forms_that_write_to_a_tensor_give_the_same_bits():
    x, y = torch.randn(2, 30, 30)
    with bitsweep.invariant(strict=True):
        assert same_bits(x.clone().tanh_(), x.tanh()) and same_bits(x.clone().pow_(3), x**3)
        assert same_bits(x.clone().addmm_(x, y), x.addmm(x, y))
        assert same_bits(torch.mm(x, y, out=torch.empty(0)), x @ y)
        assert same_bits(torch.sum(x, 0, out=torch.empty(30, 2)[:, 1]), x.sum(0))


def test_images_with_channels_last_keep_that_layout_and_their_bits():
    model, x = cases.workload("image_model").fn[:5], torch.randn(2, 3, 20, 20)
    result = switched(model, x.contiguous(memory_format=torch.channels_last))
    assert result.is_contiguous(memory_format=torch.channels_last) and same_bits(result, switched(model, x))


def test_pooling_means_what_torchs_does_for_every_kind_of_window():
    x = torch.randn(1, 2, 7, 10)
    for size, step, pad, ceil, counts in itertools.product(
        (2, 3, (4, 2)), (1, 2, 3), (0, 1), *[(False, True)] * 2
    ):
        options = size, step, pad, ceil, counts
        torch.testing.assert_close(switched(F.avg_pool2d, x, *options), F.avg_pool2d(x, *options))


WRONG = [
    lambda: torch.ones(2, 3) @ torch.ones(4, 2),
    lambda: torch.ones(2, 3) @ torch.ones(3, 2).half(),
    lambda: torch.bmm(torch.ones(2, 2, 3), torch.ones(3, 3, 2)),
    lambda: torch.addmm(torch.ones(5), torch.ones(2, 3), torch.ones(3, 2)),
    lambda: F.conv2d(torch.ones(1, 3, 5, 5), torch.ones(2, 4, 3, 3)),
    lambda: F.conv2d(torch.ones(1, 3, 2, 2), torch.ones(2, 3, 3, 3)),
    lambda: F.layer_norm(torch.ones(2, 3), (3,), torch.ones(2)),
    lambda: F.batch_norm(torch.ones(2, 3), torch.ones(2), torch.ones(2)),
    lambda: torch.ones(2, 3).sum((0, 0)),
    lambda: torch.ones(2, 3).softmax(2),
]


@pytest.mark.parametrize("call", WRONG)
def test_wrong_arguments_raise_as_they_do_in_torch(call):
    with pytest.raises((RuntimeError, IndexError)) as stock:
        call()
    with bitsweep.invariant(), pytest.raises(stock.type):
        call()


@pytest.mark.parametrize(
    "call",
    [
        torch.exp,
        lambda x: x.softmax(-1),
        lambda x: x.sum(-1),
        lambda x: x @ torch.ones(8, 8),
        lambda x: F.layer_norm(torch.ones(x.shape), x.shape, x),
        lambda x: F.scaled_dot_product_attention(torch.ones(x.shape), x, x),
    ],
)
def test_a_tensor_whose_memory_was_freed_raises(call):
    x = torch.ones(1, 1, 8, 8)
    x.untyped_storage().resize_(0)
    with bitsweep.invariant(), pytest.raises(RuntimeError):
        call(x)


@pytest.mark.parametrize("number", [3, 0.1, -(2**63), 2**63, 2**64 - 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_an_operator_that_is_left_to_torch_takes_any_number_that_torch_does(number, dtype):
    x = torch.arange(1, 7).to(dtype)
    with bitsweep.invariant():
        results = x // number, x % number, number // x
    torch.testing.assert_close(results, (x // number, x % number, number // x), rtol=0, atol=0)


def test_empty_tensors_scalars_and_integers_give_torchs_results_and_count_as_covered():
    none, one, whole = torch.ones(0, 3), torch.tensor(2.0), torch.arange(1, 7).view(2, 3)

    def calls():
        return [
            *(none @ torch.ones(3, 2), none.T @ none, none.sum(0), none.softmax(1), none.exp()),
            *(one.sum(), one.softmax(0), one**3, one + 1, torch.tensor(2) + 0.5),
            *(whole @ whole.T, whole.sum(1), whole**2, whole % 4, whole.sqrt(), 2.0**whole),
        ]

    torch.testing.assert_close(switched(calls), calls())


def test_gradients_stay_right():
    model = nn.Sequential(
        cases.workload("decoder").fn, nn.GroupNorm(3, 21), nn.LogSigmoid(), nn.Conv1d(21, 2, 3)
    )
    x = torch.randn(2, 21, 96)

    def gradients():
        with torch.enable_grad():
            return torch.autograd.grad(model(x).square().mean(), list(model.parameters()))

    with bitsweep.invariant():
        ours = gradients()
    torch.testing.assert_close(ours, gradients(), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("backend", ["efficient", "flash", "cudnn"])
def test_cudas_attention_operators_are_given_what_they_declare(backend):
    """A CPU cannot call them, so their replacements are called with the declared defaults."""
    name = f"_scaled_dot_product_{backend}_attention"
    schema, tensors = internals.schema_of(f"aten::{name}"), torch.randn(3, 1, 2, 5, 8)
    values = {"attn_bias": None, "compute_log_sumexp": False, "is_causal": True}
    others = [
        values.get(each.name, each.default_value) for each in schema.arguments[3:] if not each.kwarg_only
    ]
    results = REPLACEMENTS[name](cases.switch.engines["cpu"], *tensors, *others, scale=None)
    assert [isinstance(result, torch.Tensor) for result in results] == [
        str(r.type) == "Tensor" for r in schema.returns
    ]
    assert same_bits(results[0], switched(attend, *tensors))


def test_cudas_rms_norm_takes_the_steps_of_the_cpus():
    x, weight = torch.randn(4, 50).bfloat16(), torch.randn(50).bfloat16()
    result, _ = REPLACEMENTS["_fused_rms_norm"](cases.switch.engines["cpu"], x, [50], weight, None)
    assert same_bits(result, switched(F.rms_norm, x, [50], weight))
