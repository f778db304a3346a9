"""Measuring a series: its cells, thresholds, verdicts and accuracy."""
