from brackets import is_balanced


def test_empty():
    assert is_balanced("") is True


def test_left_open():
    assert is_balanced("(()") is False


def test_closed_first():
    assert is_balanced(")(") is False


def test_crossed():
    assert is_balanced("([)]") is False


def test_deep():
    assert is_balanced("{[()]}") is True


def test_side_by_side():
    assert is_balanced("f(x)[0]{}") is True


def test_only_an_opener():
    assert is_balanced("[") is False
