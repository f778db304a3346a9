"""Benchmarks. Each module has a `run()` that returns Markdown."""
