"""report.html: one file that needs no network."""

from bitsweep.publish.report.page import render

__all__ = ["render"]
