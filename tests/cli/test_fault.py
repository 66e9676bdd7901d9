"""`uroce fault`."""

import pytest


def test_faults_last_until_they_are_cleared(sandbox, loopback):
    def damaged_in_a_pingpong():
        before = sandbox.counter("loop", "duplicate_request")
        sandbox.run_pair(loopback, "ibv_rc_pingpong", "-g", "0", "-c", "-n", "20")
        return sandbox.counter("loop", "duplicate_request") - before

    sandbox.uroce("fault", "loop", "--duplicate", "1")
    assert damaged_in_a_pingpong() >= 160  # 20 messages each way, of 4 packets
    sandbox.uroce("fault", "loop", "--clear")
    assert damaged_in_a_pingpong() < 160  # a timeout on a busy machine may still repeat a few


@pytest.mark.parametrize("words, status, message", [
    ("loop --drop 5", 1, "between 0 and 1"),
    ("loop --drop nan", 1, "between 0 and 1"),
    ("loop --drop 0.1 --clear", 2, "excludes"),
    ("loop", 2, "--drop"),
    ("absent --clear", 1, "absent"),
])
def test_mistakes_are_named(sandbox, loopback, words, status, message):
    assert message in sandbox.uroce("fault", *words.split(), status=status).stderr
