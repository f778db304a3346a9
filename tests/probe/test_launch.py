"""The environment that a probe starts with."""

from bitsweep.probe import launch
from bitsweep.protocol.settings import Settings


def test_instruction_sets_share_no_compiled_code(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "/cache")
    monkeypatch.delenv("ATEN_CPU_CAPABILITY", raising=False)
    settings = Settings(framework="torch", device="cpu")
    changes = [{}, {"env.ATEN_CPU_CAPABILITY": "avx2"}, {"env.ATEN_CPU_CAPABILITY": "default"}]
    folders = [launch.environment(settings.changed(each))["TORCHINDUCTOR_CACHE_DIR"] for each in changes]
    assert folders == ["/cache", "/cache/avx2", "/cache/default"]
