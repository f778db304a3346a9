"""`bitsweep run`."""

from __future__ import annotations

import enum
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bitsweep.cli import options
from bitsweep.core import ranges
from bitsweep.core.errors import UserError
from bitsweep.publish import terminal
from bitsweep.store import folders

if TYPE_CHECKING:
    from bitsweep.plan.build import Planned
    from bitsweep.plan.hydra_node import Job
    from bitsweep.plan.locating import Flags
    from bitsweep.protocol.plan import Plan


class Part(str, enum.Enum):
    JOB = "job"
    HYDRA = "hydra"
    ALL = "all"


def _refused(*names: str, advice: str) -> Any:
    """Make a flag of Hydra's that says what to use in its place."""

    def refuse(asked: bool) -> None:
        if asked:
            raise UserError(f"Hydra's {names[0]} is not supported: {advice}")

    return typer.Option(*names, callback=refuse, hidden=True)


_INFO = _refused("--info", "-i", advice="use --cfg all for the config, and --dry-run for what would run")
_HYDRA_HELP = _refused("--hydra-help", advice="see `bitsweep run --help`, --cfg hydra and docs/hydra.md")
_RERUN = _refused(
    "--experimental-rerun", advice="use `bitsweep run DIR/config.yaml`, or `bitsweep resume DIR`"
)


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SWEEP] [key=value ...] [-- COMMAND ...]",
            help="A bundled sweep or a YAML file, then overrides such as task=linear size=1..64 threads=1,2.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The sweep's folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and run nothing.")] = False,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one runnable file for a machine with no Ray.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
    cfg: Annotated[
        Part | None, typer.Option("--cfg", "-c", help="Print the config, and run nothing.")
    ] = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="With --cfg, resolve interpolations.")] = False,
    package: Annotated[
        str | None, typer.Option("--package", "-p", metavar="KEY", help="With --cfg, print only this key.")
    ] = None,
    config_name: Annotated[
        str | None, typer.Option("--config-name", "-cn", metavar="NAME", help="The sweep, in place of SWEEP.")
    ] = None,
    config_path: Annotated[
        Path | None,
        typer.Option(
            "--config-path", "-cp", metavar="DIR", help="The folder of the sweep: config.yaml by default."
        ),
    ] = None,
    config_dir: Annotated[
        Path | None,
        typer.Option(
            "--config-dir", "-cd", metavar="DIR", help="One more folder of sweeps and config groups."
        ),
    ] = None,
    multirun: Annotated[bool, typer.Option("-m", "--multirun", hidden=True)] = False,
    single_run: Annotated[bool, typer.Option("-r", "--run", hidden=True)] = False,
    info: Annotated[bool, _INFO] = False,
    hydra_help: Annotated[bool, _HYDRA_HELP] = False,
    rerun: Annotated[bool, _RERUN] = False,
    version: options.Version = False,
) -> None:
    """Run a sweep.

    After -- comes a command to sweep as it is, in place of a task. In it, {out} is a new folder for each run, and {NAME}
    is the value of variant.NAME or params.NAME:

    \b
      bitsweep run threads=1,2 -- python train.py --out {out}/weights.pt
    """
    from bitsweep.plan import build
    from bitsweep.plan.locating import Flags

    if multirun and single_run:
        raise UserError("--run and --multirun are two modes: give one")
    flags = Flags(
        config_name=config_name,
        config_path=config_path,
        config_dir=config_dir,
        mode="MULTIRUN" if multirun else "RUN" if single_run else None,
        out=out,
        runs=folders.runs(),
    )
    if cfg:
        if plan:
            raise UserError("--cfg only prints the config, so --plan would write nothing: give one")
        _show_config(
            arguments or [], flags, cfg, None if package == "_global_" else package, resolve, as_json
        )
        return
    if resolve or package:
        raise UserError(f"{'--resolve' if resolve else '--package'} goes with --cfg job, hydra or all")

    planned = build.build(arguments or [], flags)
    folder = planned.job.folder
    options.be_verbose(planned.job.verbose and not verbose)
    _check_free(planned.job)
    if dry_run:
        from bitsweep.publish import preview

        if as_json:
            options.print_json(preview.document(planned))
        else:
            terminal.say(preview.text(planned))
    elif plan:
        _write_plan(planned.plan, folder, folders.lasting(plan), as_json)
    else:
        _run(planned, folder, as_json)


def _show_config(
    arguments: list[str], flags: Flags, part: Part, package: str | None, resolve: bool, as_json: bool
) -> None:
    from bitsweep.plan import showing

    shown = showing.select(arguments, flags, part.value, package, resolve)
    if as_json:
        options.print_json(showing.document(shown))
    else:
        terminal.say(showing.text(shown, package, resolve))


def _check_free(job: Job) -> None:
    folder, key = job.folder, job.folder_key
    try:
        folder.stat()
    except FileNotFoundError:
        return
    except OSError as error:  # A name made of many overrides is soon too long.
        raise UserError(f"{key or '--out'}: cannot use {folder}: {error.strerror}") from None
    if key and folders.holds_sweep(folder):
        raise UserError(
            f"{folder} already holds a sweep: put ${{now:%Y%m%d-%H%M%S}} in {key}, choose another --out, "
            "or finish it with `bitsweep resume`"
        )
    if key and not folder.is_dir():
        raise UserError(f"{key}: {folder} is a file, and a sweep needs a folder")
    folders.check_free(folder)
    if (folder / folders.CONFIG).exists():
        raise UserError(
            f"the sweep would write over {folder / folders.CONFIG}: choose another {key or '--out'}"
        )


def _run(planned: Planned, folder: Path, as_json: bool) -> None:
    from bitsweep.cli.driving import drive

    if planned.plan.search == "adaptive":
        count = ranges.count(planned.plan.sizes)
        terminal.say(f"Searching {count:,} sizes adaptively, from {planned.sizes:,} a series.", error=True)
    drive(folder, as_json, lambda driver: driver.start(planned.plan, planned.tracking_uri))


def _write_plan(plan: Plan, folder: Path, file: Path, as_json: bool) -> None:
    from bitsweep.driver import offline

    offline.write_plan(plan, folder, file)
    if as_json:
        options.print_json({"id": plan.id, "folder": str(folder), "file": str(file)})
    else:
        is_command = any(task.command for task in plan.tasks.values())
        about_fix = "" if is_command else "   (add --fix for causes and remedies)"
        terminal.say(
            f"Wrote {file}. Nothing has been measured.\n"
            f"On the other machine:  python {shlex.quote(file.name)}{about_fix}\n"
            f"Then here:             {terminal.program()} resume {shlex.quote(str(folder))} --add OBSERVATIONS.jsonl.gz"
        )
