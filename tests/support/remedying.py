"""Trying remedies through real probes."""

import pytest

from bitsweep.axes import catalog
from bitsweep.sweep import fixing
from support import probing


def fixed(*arguments, settings=()):
    """Each setting that is tried costs a probe, so a test names those that it is about."""
    with pytest.MonkeyPatch.context() as patch, probing.running(probing.plan_of(*arguments)) as sweep:
        if settings is not None:
            patch.setattr(catalog, "remedies", lambda framework, device: settings)
        fixing.fix(sweep)
        return sweep.state.results()


def by_name(remedies):
    return {remedy.details["name"]: remedy for remedy in remedies}
