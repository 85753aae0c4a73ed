import pytest

from app.lab.soak.run import soak


@pytest.mark.timeout(600)
def test_each_fault_once(tmp_path):
    verdict = soak(tmp_path, seconds=1, seed=1, lease_seconds=10, calm=1)
    assert verdict.violations == []
    assert verdict.binds > 50
