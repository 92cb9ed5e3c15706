from runs import encode


def test_one_run():
    assert encode("aaa") == "a3"


def test_two_runs():
    assert encode("aaaabbb") == "a4b3"


def test_single_at_the_end():
    assert encode("aaab") == "a3b"
