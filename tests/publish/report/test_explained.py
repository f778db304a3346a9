from dataclasses import replace

import pytest

from bitsweep.publish import report
from bitsweep.publish.report import explained
from bitsweep.results import Cause
from support import planted


@pytest.fixture(scope="module")
def naming():
    """Makes results whose causes name these scripts."""
    series = planted.series(*range(2, 17))

    def results(*paths):
        causes = (Cause(summary="Another kernel.", details={"script": path}) for path in paths)
        thresholds = tuple(
            replace(t, cause=cause) for t, cause in zip(series.thresholds, causes, strict=False)
        )
        return planted.results(replace(series, thresholds=thresholds))

    return results


def test_scripts_are_embedded_within_bounds_and_the_rest_are_still_linked(naming, write, tmp_path):
    lengths = [explained.LARGEST_SCRIPT + 1, *[explained.LARGEST_SCRIPT] * 11]
    paths = [f"scripts/s{number}.py" for number in range(len(lengths))]
    for path, length in zip(paths, lengths, strict=True):
        write(path, b"#" * length)
    results = naming("scripts/gone.py", *paths)

    assert list(explained.scripts(results, tmp_path)) == paths[1:11]
    page = report.render(results, tmp_path)
    assert all(path in page for path in ("scripts/gone.py", *paths))


def test_only_a_script_of_the_sweeps_own_is_read_or_linked(naming, write, tmp_path):
    private = write("private.py", "PRIVATE = 1")
    write("sweep/scripts/binary.py", b"\xff")
    (tmp_path / "sweep/scripts/link.py").symlink_to(private)
    strays = ["../private.py", str(private), "javascript:void(0)"]

    page = report.render(naming(*strays, "scripts/link.py", "scripts/binary.py"), tmp_path / "sweep")

    assert not [text for text in ("PRIVATE", *strays) if text in page]
