"""Going on with sweeps that bitsweep 0.1.0 explained and fixed."""

import json

import pytest

import bitsweep
from support import stored

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "in_report"),
    [("model", "mkl_blas_def_sgemm_pst"), ("arrays", "sgemv_kernel_4x8"), ("planted", "amax in shifted")],
)
def test_explain_keeps_every_finding_and_writes_the_report(name, in_report, tmp_path):
    folder = stored.copy(f"explained/{name}", tmp_path)
    (folder / "results.json").unlink()

    stored.succeed("explain", folder, cwd=tmp_path)

    written = json.loads((folder / "results.json").read_text())
    assert stored.losses(stored.read(f"explained/{name}/results.json"), written) == []
    assert in_report in (folder / "report.html").read_text()


def test_fix_measures_anew_from_the_stored_causes(here, tmp_path):
    folder = stored.copy("explained/planted", tmp_path)
    stored.move(folder, *here)
    before = bitsweep.load(folder)

    printed = stored.succeed("fix", folder, cwd=tmp_path)

    regrouped, leaky = after = bitsweep.load(folder).series
    assert [series.thresholds for series in after] == [series.thresholds for series in before.series]
    assert regrouped.remedies != before.series[0].remedies
    assert any("minimum=4" in (remedy.code or "") for remedy in regrouped.remedies)
    assert printed.startswith("Remedies for regrouped")
    assert all(remedy.code.splitlines()[-1] in printed for remedy in regrouped.remedies)
    assert leaky.remedies == ()
    assert "amax in shifted" in leaky.failed_remedies[0].summary


def test_explain_examines_series_that_the_release_measured(here, tmp_path):
    folder = stored.copy("interrupted/repeating", tmp_path)
    stored.move(folder, *here)
    stored.succeed("resume", folder, cwd=tmp_path)

    assert stored.succeed("explain", folder, cwd=tmp_path).startswith("Cause")

    results = bitsweep.load(folder)
    findings = [*results.crossings, *(t for series in results.series for t in series.thresholds)]
    assert all(finding.cause for finding in findings)
    assert len(list(folder.glob("scripts/*.py"))) == len(findings) == 8
