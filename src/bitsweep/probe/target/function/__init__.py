"""The first kind of thing under test: a Python function, as a `Workload` or as `Steps`."""
