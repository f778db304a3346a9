"""A pytest plug-in that tells a skip which CI expects from one that it does not.

A test that is skipped everywhere tests nothing, and nobody notices. `.ci/run` installs every package that a test
needs, so with `--strict-skips` an ordinary skip is a failure. What no installation can change, such as the CPU
or a right that the kernel withholds, is skipped with `not_on_this_machine`.
"""

import pytest


class Expected(pytest.skip.Exception):
    pass


def not_on_this_machine(reason):
    __tracebackhide__ = True
    raise Expected(reason)


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail a test that is skipped for a missing package"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and not call.excinfo.errisinstance(Expected):
        _refuse(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped:
        _refuse(report, collector.config)
    return report


def _refuse(report, config):
    if config.getoption("--strict-skips"):
        report.outcome, report.longrepr = "failed", f"this skip is not expected: {report.longrepr[-1]}"
