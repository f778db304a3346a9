"""Hydra's own keys, groups, resolvers and flags are honoured or refused, and never dropped."""

import dataclasses
import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra.conf import HydraConf

from bitsweep.core.errors import UserError
from bitsweep.plan import build, compose, hydra_keys, showing
from bitsweep.plan.locating import Flags
from support.manual import ROOT, blocks
from support.probing import plan_of

RUNS = Path("bitsweep-runs")


def combinations(plan, *names):
    return {tuple(point.settings.get(name) for name in names) for point in plan.points}


def refusal(*arguments, **flags):
    with pytest.raises(UserError) as error:
        build.build([*map(str, arguments)], Flags(**flags))
    assert "params.hydra" not in str(error.value).replace("sweeper.params.hydra", "")
    return str(error.value)


# Against a real application

APPLICATION = """
import json, sys
import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

@hydra.main(config_path="app", config_name="config", version_base=None)
def main(config):
    job = HydraConfig.get()
    folder = job.sweep.dir if job.mode.name == "MULTIRUN" else job.run.dir
    jobs.append([OmegaConf.to_container(config, resolve=True), folder])

answers = []
for sys.argv[1:] in json.load(sys.stdin):
    jobs = []
    main()
    answers.append(jobs)
print(json.dumps(answers))
"""
FILES = {
    "app/config.yaml": """
        defaults: [_self_, {shape: narrow}, {grid: null}, {override hydra/hydra_logging: none}]
        task: linear
        threads: 1
        offset: 0
        _wide: 40
        params: {outputs: "${_wide}"}
        question: ${hydra:job.name} ${hydra:job.config_name} ${hydra:runtime.choices.shape} ${hydra:runtime.cwd}
          ${python_version:} ${python_version:micro} ${oc.select:absent,no} ${oc.decode:'7'} ${now:%%}
        hydra:
          job: {name: mine}
          searchpath: [file://far]
          run: {dir: "one/${hydra.job.name}/${hydra.job.override_dirname}"}
          sweep: {dir: "many/${hydra.job.name}-${task}"}
        """,
    "app/swept.yaml": """
        defaults: [{shape: narrow}, {grid: small}, _self_, {override hydra/hydra_logging: none}]
        task: linear
        threads: 7
        _most: 3
        hydra:
          mode: MULTIRUN
          sweep: {dir: swept}
          sweeper:
            params:
              threads: range(1,${_most})
              +dtype: choice(float32, float64)
        """,
    "app/shape/narrow.yaml": "# @package params\ninputs: 16",
    "app/shape/wide.yaml": "# @package params\ninputs: 512",
    "app/grid/small.yaml": "# @package _global_\nhydra: {sweeper: {params: {threads: '5,6', params.inputs: '3,4'}}}",
    "more/shape/odd.yaml": "# @package params\ninputs: 17",
    "far/shape/distant.yaml": "# @package params\ninputs: 19",
    "other/config.yaml": "task: dot\nthreads: 3\nhydra: {run: {dir: other}}",
}
COMMANDS = [
    [],
    ["threads=2", "shape=wide", "hydra.job.name=yours"],
    ["threads=2", "offset=1", "hydra.job.config.override_dirname={kv_sep:_,exclude_keys:[offset]}"],
    ["hydra.run.dir=here/${hydra.job.name}"],
    ["-cd", "more", "shape=odd"],
    ["shape=distant"],
    ["-cp", "other"],
    ["-m", "threads=1,2"],
    ["-m", "grid=small"],
    ["-m", "grid=small", "threads=8", "params.inputs=1,2"],
    ["-cn", "swept", "+hydra.sweeper.params={threads:'8,9',shape:wide}"],
    ["-cn", "swept"],
    ["-cn", "swept", "_most=4", "params.inputs=9"],
    ["-cn", "swept.yaml", "~hydra.sweeper.params.threads", "++hydra.sweeper.params.threads='3,4'"],
]


@pytest.mark.slow
def test_the_series_are_the_jobs_of_a_real_hydra_application(write):
    for name, text in FILES.items():
        write(name, text)
    answered = subprocess.run(
        [sys.executable, write("app.py", APPLICATION)],
        input=json.dumps(COMMANDS),
        capture_output=True,
        text=True,
    )
    assert answered.returncode == 0, answered.stderr
    for command, jobs in zip(COMMANDS, json.loads(answered.stdout.splitlines()[-1]), strict=True):
        flags = {"-cp": "app"} | dict([command[:2]] if command[:1] in (["-cn"], ["-cd"], ["-cp"]) else [])
        planned = build.build(
            [word for word in command if word != "-m" and word not in (*flags, *flags.values())],
            Flags(
                config_name=flags.get("-cn"),
                config_path=Path(flags["-cp"]),
                config_dir=Path(flags["-cd"]) if "-cd" in flags else None,
                mode="MULTIRUN" if "-m" in command else None,
            ),
        )
        expected = {
            (
                job["threads"],
                job.get("dtype", "float32"),
                *map(job.get("params", {}).get, ("inputs", "outputs")),
            )
            for job, _ in jobs
        }
        ours = combinations(planned.plan, "threads", "dtype", "params.inputs", "params.outputs")
        assert (ours, len(planned.plan.points)) == (expected, len(jobs)), command
        assert {(job.get("question"), Path(folder)) for job, folder in jobs} == {
            (planned.plan.question, planned.job.folder)
        }, command


# hydra.sweeper.params


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("hydra: {sweeper: {params: {threads: '1,2', +env.A: 010}}}", []),
        ("hydra.sweeper.params: {threads: [1, 2], env: {A: 010}}", []),
        ("_grid: {threads: 'range(1,3)', env.A: 010}\nhydra: {sweeper: {params: '${_grid}'}}", []),
        ("defaults: [{hydra: mine}, _self_]\nthreads: 9", []),
        ("threads: 9", ["hydra.sweeper.params.threads=1,2", "+hydra.sweeper.params.env.A=010"]),
        ("", ["hydra=mine"]),
        (
            "hydra: {sweeper: {params: {threads: '3,4', axes: 'isa,blas'}}}",
            ["threads=1,2", "env.A=010", "axes=threads"],
        ),
        ("hydra: {sweeper: {params: {threads: '1,2', seed: 1}}, job: {env_set: {A: 010}}}", ["~seed"]),
    ],
)
def test_the_sweepers_params_are_swept_however_they_are_written(write, text, overrides):
    write(
        "conf/hydra/mine.yaml",
        """
        defaults: [{override job_logging: none}]
        sweeper: {params: {threads: "1,2", env.A: 010}}
        """,
    )
    plan = plan_of(write("my.yaml", f"task: linear\n{text}"), *overrides)
    assert (combinations(plan, "threads", "env.A"), plan.seed) == ({(1, "010"), (2, "010")}, 0)


def test_a_group_and_a_key_in_it_may_both_be_params(write):
    plan = plan_of(
        write("my.yaml", "task: dot\nhydra: {sweeper: {params: {cluster: local, cluster.cpus: 1}}}")
    )
    assert (plan.cluster["address"], plan.cluster["cpus"]) == ("local", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("threds: 1,2", 'did you mean "threads"?'),
        ("threads: two,3", '"two" is not a count'),
        ("threads: interval(1,4)", "use commas or range()"),
        ("threads: range(1,1000000000)", "limit of 100,000 values"),
        ("threads: ${nothing}", "names no key"),
        ("seed: 1,2", "it is no axis"),
        ("axes: blas,threads", "one option of a config group"),
        ("hydra.run.dir: a,b", "cannot be swept"),
        ("a b: 1", "write a key and its values"),
    ],
)
def test_a_bad_param_is_refused_with_its_line(write, line, message):
    write("my.yaml", f"task: linear\nthreads: 1\nhydra:\n  sweeper:\n    params:\n      {line}")
    text = refusal("my.yaml")
    assert message in text
    assert text.endswith("(my.yaml, line 6)")


def test_params_are_bounded_before_hydras_slow_parser_reads_them(write):
    write("my.yaml", f"task: linear\nhydra.sweeper.params.threads: choice({'1,' * 20_000}1)")
    assert "30,000 characters" in refusal("my.yaml")


def test_a_single_run_does_not_drop_the_params(write):
    write("my.yaml", "task: linear\nhydra:\n  mode: RUN\n  sweeper: {params: {threads: '1,2'}}")
    assert "use -m to sweep them" in refusal("my.yaml")
    assert refusal("my.yaml", "~hydra.mode", mode="RUN").startswith("--run would leave out")
    assert len(build.build(["my.yaml"], Flags(mode="MULTIRUN")).plan.points) == 2
    assert len(plan_of("my.yaml", "~hydra.sweeper.params").points) == 1


# Every other key


def leaves(node, key="hydra"):
    if not dataclasses.is_dataclass(node):
        return [key]
    names = [field.name for field in dataclasses.fields(node) if field.name != "defaults"]
    return [leaf for name in names for leaf in leaves(getattr(node, name), f"{key}.{name}")]


# For each key that is honoured: a value, and what the plan or the job must then show.
EFFECTS = {
    "hydra.mode": ("MULTIRUN", lambda planned: planned.job.folder == Path("many")),
    "hydra.searchpath": ("['file://far']", lambda planned: planned.plan.seed == 5),
    "hydra.run.dir": ("x", lambda planned: planned.job.folder == Path("x")),
    "hydra.sweep.dir": ("x", lambda planned: "sweep=x" in planned.plan.question),
    "hydra.sweeper.params": ("{threads: '1,2'}", lambda planned: len(planned.plan.points) == 2),
    "hydra.job.name": ("x", lambda planned: planned.plan.name == "x"),
    "hydra.job.env_set": ("{A: b}", lambda planned: planned.plan.points[0].settings.get("env.A") == "b"),
    "hydra.job.env_copy": (
        "[COPIED]",
        lambda planned: planned.plan.points[0].settings.get("env.COPIED") == "${c}",
    ),
    f"{hydra_keys.DIRNAME}.kv_sep": ("_", lambda planned: "size_2,trials_1" in planned.plan.question),
    f"{hydra_keys.DIRNAME}.item_sep": ("_", lambda planned: "size=2_trials=1" in planned.plan.question),
    f"{hydra_keys.DIRNAME}.exclude_keys": ("[size]", lambda planned: "size" not in planned.plan.question),
    "hydra.verbose": ("true", lambda planned: planned.job.verbose),
}
BASE = """\
defaults: [{optional extra: a}, {hydra: folders}, _self_]
task: dot
question: ${hydra:job.override_dirname} sweep=${hydra:sweep.dir}
"""


@pytest.mark.parametrize(
    "key", [*leaves(HydraConf()), "hydra.sweeper.params", "hydra.sweeper.max_batch_size"]
)
def test_every_key_of_hydras_is_honoured_or_refused(write, monkeypatch, key):
    monkeypatch.setenv("COPIED", "${c}")
    write("far/extra/a.yaml", "# @package _global_\nseed: 5")
    write("conf/hydra/folders.yaml", "{run: {dir: one}, sweep: {dir: many}}")
    value, holds = EFFECTS.get(key, ("x", None))
    nested = yaml.safe_load(value)
    for name in reversed(key.split(".")):
        nested = {name: nested}
    write("base.yaml", BASE)
    write("my.yaml", BASE + yaml.safe_dump(nested, default_flow_style=True, width=999)[1:-2])
    in_file, typed = ["my.yaml", "size=2", "trials=1"], ["base.yaml", "size=2", "trials=1"]
    if holds:
        assert not holds(build.build(typed))
        assert holds(build.build(in_file))
        assert holds(build.build([*typed, f"{key}={value}"]))
    else:
        advice = next(
            hydra_keys.REFUSED[name] for name in hydra_keys.enclosing(key) if name in hydra_keys.REFUSED
        )
        assert refusal(*in_file) == f"{key}: {advice.advice} (my.yaml, line 4)"
        assert refusal("task=dot", f"{key}=x") == f"{key}: {advice.advice} (command line)"


@pytest.mark.parametrize("entry", HydraConf().defaults, ids=lambda entry: next(iter(entry)))
def test_every_group_of_hydras_takes_its_default_and_refuses_an_unknown_option(write, entry):
    [(group, default)] = entry.items()
    write("experiment/a.yaml", f"# @package _global_\ndefaults:\n  - override /hydra/{group}: mine")
    write("my.yaml", "task: dot\ndefaults: [{experiment: a}]")
    text = refusal("my.yaml")
    assert text.startswith(f'hydra/{group}: "mine" is not supported; ')
    assert text.endswith("experiment/a.yaml, line 3)")
    assert plan_of("my.yaml", f"hydra/{group}={default or 'null'}").points


def test_the_manual_names_every_key_and_group_and_its_example_plans(write):
    page = (ROOT / "docs/hydra.md").read_text()
    named = [key.removesuffix("._target_") for key in (*hydra_keys.HONOURED, *hydra_keys.REFUSED)]
    assert not [key for key in named if f"`{key.replace(hydra_keys.DIRNAME, '').lstrip('.')}`" not in page]
    assert len(plan_of(write("my.yaml", blocks("docs/hydra.md", "yaml")[0])).points) == 4


def test_a_block_that_says_what_bitsweep_does_anyway_changes_nothing(write):
    write(
        "my.yaml",
        """
        defaults:
          - _self_
          - override hydra/launcher: ray
          - override hydra/job_logging: disabled
          - override hydra/hydra_logging: none
        task: linear
        _stay: false
        hydra:
          mode: RUN
          run: {dir: .}
          sweep: {dir: ., subdir: "${hydra.job.num}"}
          output_subdir: null
          job: {chdir: "${_stay}", env_set: {}}
          sweeper: {max_batch_size: null, params: null}
          callbacks: {}
          verbose: False
        """,
    )
    planned = build.build(["my.yaml"], Flags(runs=RUNS))
    assert (planned.plan.points, planned.job.folder) == (
        plan_of("task=linear").points,
        RUNS / planned.plan.id,
    )
    assert plan_of(write("bare.yaml", "task: linear\nhydra:")).points == planned.plan.points


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hydra.sweper.params.threads=1", 'did you mean "hydra.sweeper.params"?'),
        ("hydra.sweeper.param.threads=1", "under hydra.sweeper.params"),
        ("hydra.run.dri=x", 'did you mean "hydra.run.dir"?'),
        ("hydra/lancher=ray", 'did you mean "hydra/launcher"?'),
        ("hdyra.run.dir=x", 'did you mean "hydra"?'),
        ("/hydra/launcher=ray", "hydra/GROUP=NAME"),
        ("hydra.zzz=null", "Hydra has no such key"),
        ("hydra=x", "holds keys of its own"),
        ("hydra.run=x", "such as hydra.run.dir"),
        ("hydra.run.dir.x=1", "holds no keys of its own"),
        ("hydra.run.dir=a,b", "it takes one value"),
        ("hydra.run.dir=${hydra.job.num}", "a whole sweep is one job"),
        ("hydra.run.dir=${hydra:runtime.output_dir}", "names no key"),
        ("hydra.sweeper.params=threads", "name: value"),
        ("hydra.mode=ALL", "RUN or MULTIRUN"),
        ("hydra.verbose=[hydra,__main__]", "--verbose"),
        ("hydra.searchpath=x", "a list"),
        ("hydra/launcher=submitit_slurm", "cluster.address"),
        ("hydra.launcher.ray.init.address=auto", "cluster.address"),
        ("hydra.job.env_set.HF_TOKEN=hf_abcdefgh", "cannot hold a secret"),
        ("hydra.job.env_copy=[NOT_SET]", "is not set"),
        ("~hydra.run.dir", "no such key to remove"),
        ("question=${now:%999999999Y}", "too wide"),
        ("question=${python_version:nano}", "major, minor, micro"),
    ],
)
def test_a_mistake_is_named(override, message):
    assert message in refusal("task=dot", override)


def test_a_variable_is_set_in_one_place_unless_the_command_line_replaces_it(write):
    write("my.yaml", "task: dot\nhydra: {job: {env_set: {A: 1}}}")
    assert combinations(plan_of("my.yaml", "env.A=2,3"), "env.A") == {("2",), ("3",)}
    assert "keep one" in refusal(write("both.yaml", "defaults: [my, _self_]\nenv.A: 2"))


def test_only_the_sweeps_own_file_may_set_the_search_path(write):
    write("inner.yaml", "hydra: {searchpath: ['file://far']}")
    assert refusal(write("my.yaml", "task: dot\ndefaults: [inner]")).endswith("inner.yaml, line 1)")


# The folder, and the time


@pytest.mark.parametrize(
    ("overrides", "flags", "expected"),
    [
        ([], {}, "one"),
        ([], {"mode": "MULTIRUN"}, "many"),
        (["hydra.sweeper.params.threads=1,2"], {}, "many"),
        (["~hydra.run.dir"], {}, "many"),
        (["hydra.run.dir=typed"], {"mode": "MULTIRUN"}, "typed"),
        (["hydra.run.dir=été"], {}, "été"),
        (["hydra.run.dir=${oc.env:NOT_SET}", "hydra.sweep.dir=2024"], {"mode": "MULTIRUN"}, "2024"),
        ([], {"out": Path("flag")}, "flag"),
    ],
)
def test_the_command_line_names_the_folder_before_a_file_does(write, overrides, flags, expected):
    write(
        "my.yaml",
        "task: dot\nquestion: ${hydra:runtime.output_dir}\nhydra: {run: {dir: one}, sweep: {dir: many}}",
    )
    planned = build.build(["my.yaml", *overrides], Flags(runs=RUNS, **flags))
    assert (planned.job.folder, planned.plan.question) == (Path(expected), os.path.abspath(expected))


def test_a_variable_may_name_the_folder():
    plan = plan_of(
        "task=dot", "hydra.run.dir=/out", "hydra.job.env_set.CACHE=${hydra:runtime.output_dir}/cache"
    )
    assert combinations(plan, "env.CACHE") == {("/out/cache",)}


def test_two_folders_on_the_command_line_are_refused():
    assert "give one" in refusal("task=dot", "hydra.sweep.dir=a", out=Path("b"))


def test_a_password_stays_out_of_the_folders_name():
    arguments = [
        "task=dot",
        "mlflow.uri=https://me:hunter22@host",
        "hydra.run.dir=${hydra.job.override_dirname}",
    ]
    assert "hunter22" not in str(build.build(arguments).job.folder)


def test_now_is_one_instant_which_the_saved_config_keeps(write):
    before = datetime.datetime.now()
    planned = build.build(
        ["task=dot", "question=${now:%Y-%m-%d %H.%M.%S.%f}", "env.A=${now:%f}", "hydra.run.dir=${now:%S.%f}"]
    )
    instant = datetime.datetime.strptime(planned.plan.question, "%Y-%m-%d %H.%M.%S.%f")
    assert before <= instant <= datetime.datetime.now()
    assert (str(planned.job.folder), planned.plan.id[:15]) == (f"{instant:%S.%f}", f"{instant:%Y%m%d-%H%M%S}")
    assert combinations(plan_of(write("config.yaml", planned.plan.config)), "env.A") == {(f"{instant:%f}",)}


def test_an_interpolated_value_has_the_type_that_it_would_have_in_its_new_place(write):
    write(
        "my.yaml",
        "task: linear\n_n: 010\nseed: 3\nenv.A: ${_n}\nparams: {inputs: '${_n}', outputs: '${seed}'}",
    )
    assert combinations(plan_of("my.yaml"), "env.A", "params.inputs", "params.outputs") == {("010", 8, 3)}


# Finding the sweep, and --cfg


def test_a_name_is_looked_for_in_the_users_folders_before_the_bundled_ones(write):
    write("mine/default.yaml", "task: dot")
    write("conf/nested/other.yaml", "task: sum")
    assert list(
        compose.compose([], Flags(config_name="default", config_dir=Path("mine"))).values.values()
    ) == ["dot"]
    assert compose.compose([], Flags(config_name="nested/other")).values == {"task": "sum"}
    assert compose.compose([], Flags(config_name="linear-batch")).name == "linear-batch"
    assert "is not a folder" in refusal(config_dir=Path("absent"))
    assert "--config-name" in refusal(config_path=Path("mine"))
    assert "give one" in refusal("default", config_name="default")


def shown(*arguments, part="job", package=None, resolve=False):
    return showing.text(showing.select(arguments, Flags(), part, package, resolve), package, resolve)


@pytest.mark.parametrize("resolve", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        ["default", "env.A=010,null,FALSE", "size=range(1,9)"],
        ["model-generate"],
        ["task=linear", "params.inputs='1',1e3,true,'no'", "question='\\${a}'"],
        ["exp/my.yaml", "axes=isa"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_the_jobs_config_runs_again_from_another_folder(write, arguments, resolve):
    write("exp/mine.py", "def head(case, width=1, text=''): ...")
    write(
        "exp/my.yaml",
        """
        task: mine.py:head
        _width: 1e2
        autocast: off
        params: {width: "${_width}"}
        hydra:
          job: {env_set: {A: 1.10}}
          sweeper: {params: {threads: "1,2", params.text: "'a, b',c"}}
        """,
    )
    plan, again = plan_of(*arguments), plan_of(write("copy/job.yaml", shown(*arguments, resolve=resolve)))
    for name in ("points", "links", "sizes", "tasks", "question"):
        assert getattr(again, name) == getattr(plan, name)


def test_cfg_shows_a_part_as_written_or_resolved_and_no_secret(write, monkeypatch):
    monkeypatch.setenv("MY_PASSWORD", "hunter22")
    uri = "https://me:${oc.env:MY_PASSWORD}@host"
    write("my.yaml", f"task: ???\nthreads: [1, 2]\nmlflow:\n  uri: {uri}")
    assert yaml.safe_load(shown("my.yaml")) == {"task": "???", "threads": [1, 2], "mlflow": {"uri": uri}}
    assert shown("my.yaml", "task=dot", package="mlflow.uri", resolve=True) == "https://me:***@host"
    assert shown("my.yaml", package="threads") == "# @package threads\n[1, 2]"
    assert shown("my.yaml", part="hydra", package="hydra.job.name") == "my"
    assert list(yaml.safe_load(shown("my.yaml", part="hydra", resolve=True))) == ["hydra"]
    assert "hunter22" not in shown("my.yaml", "mlflow.uri=https://me:hunter22@host", part="all")
    with pytest.raises(UserError, match='did you mean "threads"'):
        shown("my.yaml", package="thread")
