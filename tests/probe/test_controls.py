"""Verdicts on code that widening cannot reach, or that it would mislead about."""

import ctypes
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import bitsweep

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 512)).astype(np.float32)
TABLE = RANDOM.standard_normal((50, 200)).astype(np.float32)
IDS = np.arange(8) * 5

SERVER = """
import sys, numpy as np
for line in sys.stdin:
    a = np.array(eval(line), np.float32)
    a = np.sin(np.arange(300, dtype=np.float32) * a[:, None] + 1) if a.ndim == 1 else a
    print((a if len(a) < 4 else a[:, ::-1]).cumsum(1)[:, -1].tolist(), flush=True)
"""
KERNEL = """
void total(const float *x, int rows, int n, float *out) {
    for (int r = 0; r < rows; r++) {
        float sum = 0;
        for (int k = rows >= 6; k < n; k++) sum += x[r * n + (rows >= 4 ? n - 1 - k : k)];
        out[r] = sum;
    }
}
"""


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def total(a):
    """Each row's sum, added backwards from 4 rows."""
    return (a if len(a) < 4 else a[:, ::-1]).cumsum(1, dtype=a.dtype)[:, -1]


def verdicts(series):
    return [(threshold.size, threshold.verdict) for threshold in series.thresholds]


@pytest.mark.parametrize("seed", range(20))
def test_numpy_code_inside_torch_is_rounding_on_any_input(seed):
    x = torch.randn(5, 512, generator=torch.Generator().manual_seed(seed))
    series = bitsweep.check(lambda x: total(np.asarray(x).astype(np.float32)), x)
    assert verdicts(series) == [(4, "rounding")]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_function_that_takes_any_bytes_for_float32_is_judged_by_nudging(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", tmp_path / "k.so", "-xc", "-"], input=KERNEL.encode(), check=True
    )
    library = ctypes.CDLL(str(tmp_path / "k.so"))

    def native(x):
        out = np.empty(len(x), np.float32)
        library.total(ctypes.c_void_p(x.data_ptr()), *x.shape, ctypes.c_void_p(out.ctypes.data))
        return out

    assert verdicts(bitsweep.check(native, torch.tensor(X))) == [(4, "rounding"), (6, "not_rounding")]


@pytest.fixture
def server():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdin=-1, stdout=-1, text=True) as process:

        def ask(x):
            print(x.tolist(), file=process.stdin, flush=True)
            return np.array(eval(process.stdout.readline()))

        yield ask


def test_a_server_is_judged_by_nudging_and_its_settings_are_unverified(server):
    series = bitsweep.check(server, X)
    assert verdicts(series) == [(4, "rounding")]
    assert (series.other_process, series.unverified) == ("a pipe", ("threads",))
    assert "ran in another process" in series.summary


@pytest.mark.parametrize("head", [1, np.float32([1.5])], ids=["alone", "before local weights"])
def test_a_server_that_takes_only_integers_is_undetermined_for_the_true_reason(server, head):
    series = bitsweep.check(lambda ids: server(ids) * head, IDS)
    assert series.verdict == "undetermined"
    assert "another process" in series.evidence
    assert "To settle it" in series.evidence


def test_a_server_that_is_asked_from_a_new_thread_is_seen(server):
    def from_a_thread(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(server, x).result()

    assert bitsweep.check(from_a_thread, X).other_process == "a pipe"
    assert threading.getprofile() is None


def test_reading_a_file_is_not_another_process(tmp_path):
    (tmp_path / "scale").write_text("2")
    assert bitsweep.check(lambda x: x * int((tmp_path / "scale").read_text()), X).other_process is None


def test_with_integer_inputs_the_weights_are_nudged_and_put_back():
    table = TABLE.copy()
    series = bitsweep.check(lambda ids: total(table[ids]) * np.float32(1 + 1e-3 * (len(ids) >= 6)), IDS)
    assert verdicts(series) == [(4, "rounding"), (6, "not_rounding")]
    assert table.tobytes() == TABLE.tobytes()


def test_a_mapped_file_is_never_written_to(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    table, seen = np.load(tmp_path / "table.npy", mmap_mode="r+"), set()

    def lookup(ids):
        seen.add((tmp_path / "table.npy").read_bytes())
        return total(np.asarray(table[ids]))

    assert (bitsweep.check(lookup, IDS).verdict, len(seen)) == ("rounding", 1)


def test_with_nothing_to_nudge_the_cpu_rounds_in_other_directions_and_is_left_as_it_was():
    def made_inside(n):
        return total(np.random.default_rng(1).standard_normal((n, 300), np.float32))

    series = bitsweep.check(made_inside, bitsweep.SIZE, sizes="1..6")
    assert (verdicts(series), "another direction" in series.evidence) == ([(4, "rounding")], True)
    assert np.float32(1) + np.float32(1e-9) == 1 == np.float32(1) - np.float32(1e-9)


def test_rounding_of_values_that_no_nudge_reaches_is_not_a_bug():
    def beside(x):
        return x[:, 0] + total(np.random.default_rng(1).standard_normal((len(x), 4000), np.float32))

    assert bitsweep.check(beside, X).verdict == "rounding"


def test_integers_alone_are_not_rounding():
    series = bitsweep.check(lambda ids: ids + (len(ids) >= 3), IDS)
    assert (series.verdict, series.thresholds[0].flip.values) == ("not_rounding", (0, 1))


@pytest.mark.parametrize("error", [1.0, 1e-4, np.nan])
def test_a_bug_in_code_that_runs_only_in_float32_is_not_rounding(error):
    series = bitsweep.check(
        lambda x: x * 2 + (error if x.dtype == torch.float32 and len(x) >= 5 else 0), torch.tensor(X)
    )
    assert (verdicts(series), series.accuracy) == ([(5, "not_rounding")], ())
    assert "only in float32" in series.evidence


@pytest.mark.parametrize("sizes", ["1..8", "5..6", "3..6"])
def test_a_verdict_does_not_depend_on_what_else_was_measured(sizes):
    series = bitsweep.check(
        lambda x: total(x) * (np.nan if len(x) >= 6 else 1), X.astype(float) / 3, sizes=sizes
    )
    assert verdicts(series) == [(4, "rounding"), (6, "not_rounding")][sizes == "5..6" :]
    assert series.thresholds[-1].max_abs == 0


@pytest.mark.parametrize("squares", [False, True], ids=["of one sign", "of squares"])
def test_a_sum_that_stagnates_is_rounding(squares):
    x = np.random.default_rng(0).standard_normal((2, 3_000_000), np.float32)

    def add(x):
        terms = (x * x if squares else x).astype(np.float32)
        return terms.sum(1) if len(x) < 2 else terms.cumsum(1)[:, -1]

    series = bitsweep.check(add, x if squares else np.abs(x) + np.float32(4.3))
    assert series.thresholds[0].max_eps > 100
    assert series.verdict == "rounding"


def test_a_long_sum_that_drops_terms_is_not_rounding():
    x = np.random.default_rng(0).random((2, 1_000_000), np.float32)
    assert (
        bitsweep.check(lambda x: x.astype(np.float32)[:, 10_000 * len(x) :].sum(1), x).verdict
        == "not_rounding"
    )


def test_a_small_term_lost_beside_large_ones_is_rounding():
    x = np.tile(np.float32([1e8, 1, -1e8]), (4, 1))
    assert (
        bitsweep.check(lambda x: x[:, [0, 2, 1] if len(x) > 2 else [0, 1, 2]].cumsum(1)[:, -1], x).verdict
        == "rounding"
    )


def test_weights_that_one_side_holds_folded_are_rounding():
    linear, norm = nn.Linear(64, 64).eval(), nn.BatchNorm1d(64).eval()
    norm.running_var.uniform_(0.5, 2)
    folded = nn.utils.fuse_linear_bn_eval(linear, norm)

    def model(x):
        return norm(linear(x)) if len(x) < 6 else folded(x)

    assert bitsweep.check(model, torch.randn(6, 64), sizes="5..6").verdict == "rounding"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("from_ids", [False, True])
def test_a_scale_from_the_other_rows_is_not_rounding(from_ids):
    layers = [nn.Embedding(50, 32)] * from_ids + [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 8)]
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(*layers).eval(), {nn.Linear})
    series = bitsweep.check(model, torch.arange(12) if from_ids else torch.randn(12, 32))
    assert {verdict for _, verdict in verdicts(series)} == {"not_rounding"}


@pytest.mark.parametrize("narrow", ["bfloat16", "float16"])
def test_a_narrower_type_inside_is_named_and_sets_the_eps(narrow):
    w = torch.randn(512, 16)
    series = bitsweep.check(
        lambda x: (x if len(x) < 8 else x.to(getattr(torch, narrow)).to(x.dtype)) @ w,
        torch.tensor(X),
        sizes="7..8",
    )
    [threshold] = series.thresholds
    assert (series.verdict, threshold.computed_in, narrow in series.evidence) == ("rounding", narrow, True)
    assert 0.01 < threshold.max_eps < 4


def test_a_hidden_narrower_type_is_only_said_to_be_resembled():
    series = bitsweep.check(lambda x: (x if len(x) < 4 else x.astype(np.float16).astype(x.dtype)) * 1.1, X)
    assert (series.verdict, series.thresholds[0].computed_in) == ("rounding", None)
    assert "as large as rounding to float16" in series.evidence


@pytest.mark.parametrize("positive", [False, True])
def test_a_product_that_cuts_bits_off_as_tf32_may_is_rounding_and_a_scale_beside_it_is_not(positive):
    def cut(a):
        return (a.astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32)

    def product(x, w):
        return (
            x.astype(np.float32) @ w.astype(np.float32)
            if len(x) < 7
            else cut(x) @ cut(w) * (1 + (len(x) > 7) / 20)
        )

    x, w = (np.abs(a) if positive else a for a in (X[:, :200], TABLE.T))
    assert verdicts(bitsweep.check(product, x, w, in_dims=(0, None), sizes="6..8")) == [
        (7, "rounding"),
        (8, "not_rounding"),
    ]


def test_an_error_in_the_scores_is_found_though_it_flips_only_a_near_tie():
    def choose(x):
        scores = torch.stack([x[:, 0] + 9, (x[:, 0] + 4105) - 4096 if len(x) > 1 else x[:, 0] + 9], 1)
        return torch.stack([(x * (1 + (len(x) > 3) / 10)).argmax(1), scores.argmax(1)], 1)[:, 1]

    x = torch.full((4, 3), 1.0004) * torch.tensor([1, 2, 3])
    assert bitsweep.check(choose, x, sizes=[1, 2]).verdict == "rounding"
    assert "scores" in bitsweep.check(choose, x, sizes=[1, 4]).evidence


def test_numbers_in_text_are_judged_by_where_the_texts_part():
    def printed(x):
        return [f"{value:.7f}" for value in total(x) * (1 + (len(x) >= 6) / 10)]

    assert verdicts(bitsweep.check(printed, X)) == [(4, "rounding"), (6, "not_rounding")]


def test_rounding_that_an_svd_blows_up_is_not_called_harmless():
    def basis(x):
        rotation = np.linalg.qr(x)[0]
        product = (
            rotation @ rotation.mT if len(x) < 3 else rotation[..., ::-1].copy() @ rotation.mT[:, ::-1].copy()
        )
        return np.linalg.svd(product)[0]

    series = bitsweep.check(basis, RANDOM.standard_normal((3, 9, 9)))
    assert (series.verdict, series.thresholds[-1].amplified) == ("rounding", True)
    assert "not harmless" in series.summary


def test_an_overflow_in_a_narrower_type_is_rounding_and_is_named():
    series = bitsweep.check(lambda x: x if len(x) < 3 else x.half().to(x.dtype), torch.tensor(X) * 1e5)
    assert series.verdict == "rounding"
    assert "overflows" in series.summary
    assert "float16" in series.evidence


def test_other_nan_payloads_are_said_to_be_that():
    def payload(x):
        return np.where(x > 0, x, np.uint32(0x7FC00000 + (len(x) > 2)).view(np.float32))

    series = bitsweep.check(payload, X)
    assert (series.verdict, "NaN payloads" in series.evidence) == ("rounding", True)


def test_a_compiled_function_stays_compiled():
    graphs = []

    def backend(graph, inputs):
        return lambda *arguments: graphs.append(graph) or graph(*arguments)

    compiled = torch.compile(lambda x: x * (1 + (len(x) > 2)), backend=backend)
    assert bitsweep.check(compiled, torch.randn(4, 3)).verdict == "not_rounding"
    graphs.clear()
    compiled(torch.randn(4, 3))
    assert graphs


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_module_is_judged():
    norm = torch.jit.script(nn.BatchNorm1d(8))
    assert bitsweep.check(norm, torch.randn(4, 8), sizes="2..4").verdict == "not_rounding"
    assert not norm.running_mean.any()


# Likely causes


def test_padding_is_blamed_on_the_operator_that_takes_it_in():
    ids = torch.tensor([[3, 9, 4, 0, 0, 0]])
    series = bitsweep.check(
        nn.EmbeddingBag(50, 16), ids, sizes="3..6", in_dims=1, compare="whole", label="padded length"
    )
    assert "padding reaches the result in `_embedding_bag`" in series.evidence
    assert "mask" not in series.evidence


def test_a_layer_in_training_mode_that_is_not_at_fault_is_not_blamed():
    model = nn.ModuleDict({"unused": nn.BatchNorm1d(8), "dropout": nn.Dropout(), "linear": nn.Linear(8, 8)})
    wrong = bitsweep.check(lambda x: model["linear"](x) + (len(x) > 4), torch.randn(6, 8))
    noisy = bitsweep.check(lambda x: model["linear"](x) + torch.rand_like(x), torch.randn(6, 8))
    assert (wrong.verdict, noisy.verdict) == ("not_rounding", "nondeterministic")
    assert "Likely cause" not in wrong.evidence + noisy.evidence


def test_a_whole_output_that_changes_for_another_reason_is_not_blamed_on_padding():
    series = bitsweep.check(lambda x: x[0] * (1 + (len(x) > 2)), X, compare="whole")
    assert (series.verdict, "Likely cause" in series.evidence) == ("not_rounding", False)


# Nondeterminism


def test_a_missing_seed_is_named_with_its_operator_and_size():
    series = bitsweep.check(lambda x: x + torch.randn_like(x) / 100, torch.tensor(X))
    variation = series.variation
    assert (variation.seed_missing, variation.operator, variation.between_processes) == (
        True,
        "randn_like",
        False,
    )
    assert 0.01 < variation.max_abs < 0.1
    assert "A seed is missing" in series.evidence


def test_a_variation_that_no_seed_stops_is_not_blamed_on_one_and_keeps_the_thresholds_below():
    own = np.random.default_rng()
    series = bitsweep.check(lambda x: total(x[:, own.permutation(512)] if len(x) >= 7 else x), X)
    assert (series.nondeterministic_from, series.variation.seed_missing) == (7, False)
    assert (verdicts(series), series.variation.max_eps < 100) == ([(4, "rounding")], True)


def test_a_rare_variation_is_followed_down_to_its_first_size():
    calls = iter(range(10**9))

    def racy(x):
        call = next(calls)
        return x + (len(x) == 8) * call + (len(x) >= 5 and call % 40 == 39)

    assert bitsweep.check(racy, X).nondeterministic_from == 5
