from tests.faults.soak import soak


def test_a_slice_of_the_soak(tmp_path):
    report = soak(range(12), tmp_path)
    assert not report.problems, report
    assert len(report.counts["met"]) >= 8, report
    assert len(report.counts["ended"]) >= 3, report
