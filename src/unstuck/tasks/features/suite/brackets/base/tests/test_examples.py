from brackets import is_balanced


def test_pair():
    assert is_balanced("(a)") is True


def test_wrong_kind():
    assert is_balanced("(a]") is False


def test_nested():
    assert is_balanced("[(a)]") is True
