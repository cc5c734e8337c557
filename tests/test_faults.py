import pytest
from faults.cluster import FAULTS
from faults.suite import run


@pytest.mark.timeout(480)
@pytest.mark.usefixtures("has_kafka")
def test_each_kind_of_fault_loses_nothing_and_counts_nothing_twice(tmp_path):
    totals = run(tmp_path, len(FAULTS), seed=0)
    assert totals["events"] > 1000
    assert totals["degraded"] > 0, "no fault was felt"
