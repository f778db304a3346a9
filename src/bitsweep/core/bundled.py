"""Where the bundled conf/, sweeps/, tasks/ and cluster/ folders are."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def folder(name: str) -> Path:
    """A wheel holds them inside the package; a checkout has them at its top."""
    packed = PACKAGE / "_bundled" / name
    return packed if packed.is_dir() else PACKAGE.parents[1] / name


def files(name: str, suffix: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder(name).glob(f"[!_]*{suffix}"))}
