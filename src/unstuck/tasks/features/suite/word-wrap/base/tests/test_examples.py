from wrapping import wrap


def test_one_line():
    assert wrap("to be", 10) == ["to be"]


def test_two_lines():
    assert wrap("hello there", 7) == ["hello", "there"]
