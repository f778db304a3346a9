"""Measuring a series again under a remedy."""
