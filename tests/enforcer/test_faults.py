from benchmarks.faults import Trial, faults_in


def test_no_call_runs_unrecorded_twice_or_against_the_policy(tmp_path):
    counts = Trial(tmp_path, enforcers=3, seed=1).run(faults=28)
    assert counts["calls that ran"] > 20
    assert faults_in(counts) == {}
