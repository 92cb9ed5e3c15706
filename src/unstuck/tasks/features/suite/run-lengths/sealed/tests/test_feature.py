from runs import encode


def test_empty():
    assert encode("") == ""


def test_single():
    assert encode("a") == "a"


def test_pair():
    assert encode("aa") == "a2"


def test_no_runs():
    assert encode("abc") == "abc"


def test_run_comes_back():
    assert encode("aabaa") == "a2ba2"


def test_long_run():
    assert encode("zzzzzzzzzzzz") == "z12"
