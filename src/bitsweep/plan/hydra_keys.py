"""Hydra's own keys and groups: those that bitsweep honours, and what to use in place of each of the others.

A value that is Hydra's default, or that says what bitsweep does anyway, is accepted. A test walks all of `HydraConf`.
"""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.core.errors import nearest, suggest

PARAMS = "hydra.sweeper.params"
ENV_SET = "hydra.job.env_set"
ENV_COPY = "hydra.job.env_copy"
RUN_DIR = "hydra.run.dir"
SWEEP_DIR = "hydra.sweep.dir"
NAME = "hydra.job.name"
MODE = "hydra.mode"
VERBOSE = "hydra.verbose"
SEARCH_PATH = "hydra.searchpath"
DIRNAME = "hydra.job.config.override_dirname"

# Any name may follow these, with dots in it.
OPEN = (PARAMS, ENV_SET)
HONOURED = (
    *OPEN,
    ENV_COPY,
    RUN_DIR,
    SWEEP_DIR,
    NAME,
    MODE,
    VERBOSE,
    SEARCH_PATH,
    *(f"{DIRNAME}.{name}" for name in ("kv_sep", "item_sep", "exclude_keys")),
)


class Refusal(NamedTuple):
    advice: str
    # The values that change nothing, in lower case. Nor does null.
    harmless: tuple[str, ...] = ()


_LAUNCHING = (
    "bitsweep runs the series on Ray itself: use cluster.cpus for the number of cores, and cluster.address to join "
    "a cluster (docs/deploying.md starts one under Slurm)"
)
_SWEEPING = (
    "bitsweep runs every combination: list values under hydra.sweeper.params or under the keys themselves, "
    "and use exclude to leave some out"
)
_LOGGING = "bitsweep takes no logging config: use --verbose, which writes to standard error"
_OUTPUT = "use hydra.run.dir or --out to name the sweep's folder"
_HELP = "the help is fixed: use question to describe a sweep"
_CALLBACKS = (
    "bitsweep calls no callbacks: run your code after the command, and read the results with bitsweep.load"
)
_FILLED_IN = Refusal("it is filled in at the start, to be read with ${hydra:...}: remove it")

# Each stands for the keys under it as well.
REFUSED = {
    "hydra/launcher": Refusal(_LAUNCHING, ("basic", "ray")),
    "hydra/sweeper": Refusal(_SWEEPING, ("basic",)),
    "hydra/job_logging": Refusal(_LOGGING, ("default", "none", "disabled")),
    "hydra/hydra_logging": Refusal(_LOGGING, ("default", "none", "disabled")),
    "hydra/output": Refusal(_OUTPUT, ("default",)),
    "hydra/help": Refusal(_HELP, ("default",)),
    "hydra/hydra_help": Refusal(_HELP, ("default",)),
    "hydra/callbacks": Refusal(_CALLBACKS),
    "hydra/env": Refusal("use env.NAME for a variable, and cluster=NAME for a site's settings", ("default",)),
    "hydra.launcher": Refusal(_LAUNCHING),
    "hydra.launcher._target_": Refusal(
        _LAUNCHING, ("hydra._internal.core_plugins.basic_launcher.basiclauncher",)
    ),
    "hydra.sweeper": Refusal(_SWEEPING),
    "hydra.sweeper._target_": Refusal(
        _SWEEPING, ("hydra._internal.core_plugins.basic_sweeper.basicsweeper",)
    ),
    "hydra.sweeper.max_batch_size": Refusal("use cluster.cpus to limit how many series run at once"),
    "hydra.job_logging": Refusal(_LOGGING),
    "hydra.hydra_logging": Refusal(_LOGGING),
    "hydra.callbacks": Refusal(_CALLBACKS),
    "hydra.help": Refusal(_HELP),
    "hydra.hydra_help": Refusal(_HELP),
    "hydra.sweep.subdir": Refusal(
        "all the series of a sweep share one folder: remove it, and use hydra.sweep.dir to name that",
        ("${hydra.job.num}", "${hydra:job.num}", ".", ""),
    ),
    "hydra.output_subdir": Refusal(
        "the config is always saved as config.yaml in the sweep's folder: remove it", (".hydra",)
    ),
    "hydra.job.chdir": Refusal(
        "a task never runs in the sweep's folder: remove it, and give the task that folder with "
        "params.NAME=${hydra:runtime.output_dir}",
        ("false", "no", "off"),
    ),
    "hydra.job.config_name": Refusal("use --config-name to choose the sweep"),
    "hydra.job.id": _FILLED_IN,
    "hydra.job.num": _FILLED_IN,
    "hydra.job.override_dirname": _FILLED_IN,
    "hydra.overrides": _FILLED_IN,
    "hydra.runtime": _FILLED_IN,
}
_KNOWN = (*HONOURED, *REFUSED)


def enclosing(key: str) -> list[str]:
    """List a dotted key and those that it is under, innermost first."""
    names = key.split(".")
    return [".".join(names[:length]) for length in range(len(names), 0, -1)]


def is_hydras(key: str) -> bool:
    return key == "hydra" or key.startswith(("hydra.", "hydra/"))


def is_honoured(key: str) -> bool:
    return key in HONOURED or key.startswith(tuple(f"{section}." for section in OPEN))


def problem(key: str, value: object) -> str | None:
    """Say why a key that is not honoured cannot have this value. None if the value changes nothing."""
    is_empty = value in (None, [], {})
    if refusal := next((REFUSED[name] for name in enclosing(key) if name in REFUSED), None):
        return None if is_empty or str(value).lower() in refusal.harmless else refusal.advice
    if inside := [known for known in _KNOWN if known.startswith(f"{key}.")]:
        return None if is_empty else f"it holds keys of its own, such as {inside[0]}"
    if above := next((name for name in enclosing(key) if name in HONOURED), None):
        return f"{above} holds no keys of its own"
    # With "hydra" left on, every key would be like every other.
    by_rest = {known[6:]: known for known in _KNOWN if known[5] == key[5]}
    rests = (nearest(name[6:], by_rest, cutoff=0.75) for name in enclosing(key)[:-1] or [key])
    if rest := next(filter(None, rests), None):
        return f"Hydra has no such key; {suggest(by_rest[rest], [by_rest[rest]])}"
    return "Hydra has no such key; `--cfg hydra` shows those that bitsweep honours"
