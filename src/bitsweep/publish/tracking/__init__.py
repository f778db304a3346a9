"""MLflow: one parent run a sweep and one child run a series, derived from the journal."""

from bitsweep.publish.tracking.tracker import Tracker

__all__ = ["Tracker"]
