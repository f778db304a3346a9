"""What users type, in files and on the command line."""

import pytest

from bitsweep.core import bundled
from bitsweep.core.errors import UserError
from support.probing import plan_of


def values(plan, name):
    return list({repr(value := point.settings.get(name)): value for point in plan.points}.values())


def test_task_alone_sweeps_only_what_is_given():
    plan = plan_of("task=linear", "threads=1,2", "dtype=float32,float64", "params.inputs=384")
    assert (plan.sizes, plan.trials, plan.seed, plan.search) == (((1, 64),), 8, 0, "exhaustive")
    assert len(plan.points) == 4
    first = {"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1, "params.inputs": 384}
    assert plan.points[0].settings == first


def test_overrides_without_a_task_change_the_default_sweep():
    plan = plan_of("threads=3", "~blas")
    assert (plan.name, values(plan, "blas"), values(plan, "threads")) == ("default", [None], [3, 1])


@pytest.mark.parametrize("name", bundled.files("sweeps", ".yaml"))
def test_every_bundled_sweep_plans_and_asks_a_question(name):
    assert plan_of(name).question


@pytest.mark.parametrize("name", bundled.files("conf/axes", ".yaml"))
def test_every_ready_axis_set_multiplies_the_sweep(name):
    assert len(plan_of("task=linear", f"axes={name}").points) > 1


@pytest.mark.parametrize(
    ("override", "name", "expected"),
    [
        (
            "dtype=FP32,bf16,torch.float64,Half,np.float32",
            "dtype",
            ["float32", "bfloat16", "float64", "float16"],
        ),
        ("framework=NumPy,PyTorch", "framework", ["numpy", "torch"]),
        ("+threads=range(1,4)", "threads", [1, 2, 3]),
        ("threads=[1, 2e0]", "threads", [1, 2]),
        ("mkldnn=ON,False", "mkldnn", [True, False]),
        ("autocast=off,BF16", "autocast", ["off", "bfloat16"]),
        ("env.X=FALSE,010,1.10,null,'a,b'", "env.X", ["FALSE", "010", "1.10", None, "a,b"]),
        ("env.X=:4096:8", "env.X", [":4096:8"]),
        ("params.inputs=1e3,1e-3,2.0", "params.inputs", [1000, 0.001, 2.0]),
        ("params.inputs=[[3,4]]", "params.inputs", [[3, 4]]),
        ("params.inputs='a, b',c", "params.inputs", ["a, b", "c"]),
        ("params.inputs=Où est-il?", "params.inputs", ["Où est-il?"]),
    ],
)
def test_spellings_on_the_command_line(override, name, expected):
    parsed = values(plan_of("task=linear", override), name)
    assert (parsed, [*map(type, parsed)]) == (expected, [*map(type, expected)])


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("size=8", ((8, 8),)),
        ("batch_size=1..1e2", ((1, 100),)),
        ("size=[1..64,128]", ((1, 64), (128, 128))),
        ("size=9,1..4,3..5", ((1, 5), (9, 9))),
        ("size=range(1,9)", ((1, 8),)),
        ("size=range(2,7,2)", ((2, 2), (4, 4), (6, 6))),
        ("size=1e6", ((10**6, 10**6),)),
    ],
)
def test_sizes(override, expected):
    assert plan_of("task=linear", override).sizes == expected


SWEEP = """\
task: Linear
batch_size: [1..8, 1e2]
autocast: off
cudnn.benchmark: yes
device: CUDA
env: {A: [FALSE, 010, 1.10, null]}
params.inputs: 1e2
"""


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", SWEEP.encode()),
        ("my sweeps, new/v1.2.yml", SWEEP.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.YAML", SWEEP.encode("utf-16")),
    ],
)
def test_a_file_is_read_as_typed_however_it_was_saved(write, name, data):
    plan = plan_of(write(name, data))
    assert plan.sizes == ((1, 8), (100, 100))
    assert values(plan, "env.A") == ["FALSE", "010", "1.10", None]
    expected = {"autocast": "off", "cudnn.benchmark": True, "params.inputs": 100, "device": "cuda"}
    assert plan.points[0].settings.items() >= expected.items()


def test_hydra_composes_groups_defaults_and_interpolation(write):
    write("exp/axes/threads.yml", "# @package _global_\nthreads: [3, 5]")
    write("exp/shapes/wide.yaml", "# @package params\ninputs: 512")
    write("exp/shapes/narrow.yaml", "# @package params\ninputs: 16")
    write(
        "exp/sweep.yaml",
        """
        defaults: [{axes: threads}, {shapes: wide}, _self_]
        task: linear
        size: 1..${params.inputs}
        params: {outputs: "${params.inputs}"}
        """,
    )
    plan = plan_of("exp/sweep.yaml")
    assert (values(plan, "threads"), values(plan, "params.outputs"), plan.sizes) == (
        [3, 5],
        [512],
        ((1, 512),),
    )
    plan = plan_of("exp/sweep.yaml", "shapes=narrow", "axes=dtypes", "cluster=local")
    assert (len(plan.points), plan.sizes, plan.cluster["address"]) == (4, ((1, 16),), "local")
    assert plan_of("exp/sweep.yaml", "params.inputs=7").sizes == ((1, 7),)


def test_the_resolved_config_runs_the_same_sweep(write):
    plan = plan_of("default", "env.A=010,null", "params.inputs=[[1,2]]")
    again = plan_of(write("config.yaml", plan.config))
    assert (again.points, again.links, again.sizes) == (plan.points, plan.links, plan.sizes)


def test_a_task_is_found_beside_its_sweep(write):
    write("exp/mine.py", "def head(case, width=1): ...")
    plan = plan_of(write("exp/sweep.yaml", "task: mine.py:head\nparams: {width: 3}"))
    assert list(plan.tasks) == ["head"]


ALIASES = "_a: &a0 [x, x, x, x]\n" + "".join(f"_a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 4}]\n" for n in range(14))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('task: linear\nsize: 4\nthreads: "two"', 'threads: "two" is not a count (my.yaml, line 3)'),
        ("task: linear\nthreds: 2", 'unknown key "threds"; did you mean "threads"? (my.yaml, line 2)'),
        ("task: linear\ncudnn:\n  benchmrk: true", 'did you mean "cudnn.benchmark"? (my.yaml, line 3)'),
        ("task: linear\ndtype: [float32\nthreads: 2", "(my.yaml, line 3)"),
        ("task: linear\nsize: 4\nbatch_size: 5", "given twice"),
        ("task: linear\nthreads: []", "empty"),
        ("task: linear\nsize: ${nothing}", "nothing"),
        ("task: linear\ndefaults: [missing]", "missing"),
        ("task: linear\nexclude: [{dtype: fp32}]", "leaves no series"),
        ("task: linear\nexclude: [{dtyp: fp32}]", 'did you mean "dtype"? (my.yaml, line 2)'),
        ("size: 4", "names no task"),
        ("", "names no task"),
        ("- linear", "key: value"),
        ("task: \xff", "bundled task"),
        (ALIASES, "limit"),
        ("task: &a [*a]", "limit"),
        ("task: " + "[" * 5000 + "]" * 5000, "limit"),
        ("#" * 2_000_000, "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_its_cause(write, text, message):
    write("my.yaml", text.encode())
    with pytest.raises(UserError) as error:
        plan_of("my.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("task=liner", 'did you mean "linear"?'),
        ("defualt", 'did you mean "default"?'),
        ("absent.yaml", "does not exist"),
        ("task=absent.py:head", "does not exist"),
        ("task=mine.py", "mine.py:head"),
        ("task=mine.py:haed", 'did you mean "head"?'),
        ("task=no.such.module:head", "no module no.such.module"),
        ("task=linear dtype=float23", 'did you mean "float32"?'),
        ("task=linear blas=openbals", 'did you mean "openblas"?'),
        ("task=linear axes=thread", 'did you mean "threads"?'),
        ("task=linear size=9..2", "empty range"),
        ("task=linear size=0..2", "below the least"),
        ("task=linear size=1.5", "not a count"),
        ("task=linear size=range(4,4)", "empty range"),
        ("task=linear params.input=3", 'did you mean "inputs"?'),
        ("task=linear params.inputs=3 variant.inputs=4", "same keyword"),
        ("task=linear trials=1,2", "no axis"),
        ("task=linear timeout=-1", "positive"),
        ("task=linear threads=[1,2", "cannot read"),
        ("task=linear stray", "not key=value"),
        ("task=linear env.HF_TOKEN=hf_abcdefgh", "secret"),
        ("task=linear params.inputs=range(1,1000) params.outputs=range(1,1000)", "limit"),
        ("task=linear threads=range(1,1000000000)", "limit"),
        ("task=linear size=1..1e9 search=exhaustive", "limit"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(write, arguments, message):
    write("mine.py", "def head(case): ...")
    with pytest.raises(UserError) as error:
        plan_of(*arguments.split())
    assert message in str(error.value)


def test_the_experiments_name_is_left_to_the_tracker_unless_it_is_given():
    assert plan_of("task=linear").mlflow["experiment"] is None
    assert plan_of("task=linear", "mlflow.experiment=mine").mlflow["experiment"] == "mine"


@pytest.mark.parametrize("name", ["PGPASSWORD", "MYSQL_PWD", "OPENAI_KEY", "GITHUB_PAT"])
def test_a_variable_that_is_a_secret_by_its_name_is_refused(name):
    with pytest.raises(UserError, match="cannot hold a secret") as error:
        plan_of("task=linear", f"env.{name}=abcdefgh")
    assert "abcdefgh" not in str(error.value)


def test_a_keyword_may_be_named_like_a_key(write):
    write("mine.py", "def head(case, **keywords): ...")
    plan = plan_of(
        "task=mine.py:head", "params.image_key=pixels", "params.pad_token=x", "env.SORT_KEY=length"
    )
    assert plan.points[0].settings.keywords == {"image_key": "pixels", "pad_token": "x"}


def test_an_error_that_quotes_a_part_of_a_value_has_no_part_of_a_secret(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "s3cr3t" * 200)
    for override in (
        "threads=[['${oc.env:MY_TOKEN}']]",
        "threads=${oc.env:MY_TOKEN}",
        f"threads=[{'s3cr3t' * 200}",
    ):
        with pytest.raises(UserError, match=r"\*\*\*") as error:
            plan_of("task=linear", override)
        assert "s3cr3t" not in str(error.value)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["params.inputs=[[3,4]]", "params.inputs.0.1=5"], [[3, 5]]),
        (["params.inputs={a:1}", "params.inputs={b:2}", "params.inputs.c=3"], [{"a": 1, "b": 2, "c": 3}]),
        (["params.inputs={a:1,b:2}", "~params.inputs.a"], [{"b": 2}]),
    ],
)
def test_an_override_reaches_inside_a_value(overrides, expected):
    assert values(plan_of("task=linear", *overrides), "params.inputs") == expected
