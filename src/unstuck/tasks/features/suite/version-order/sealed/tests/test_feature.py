from versions import is_newer


def test_same():
    assert is_newer("1.2", "1.2") is False


def test_trailing_zero():
    assert is_newer("1.2.0", "1.2") is False


def test_missing_zero():
    assert is_newer("1.2", "1.2.0") is False


def test_patch():
    assert is_newer("1.2.1", "1.2") is True


def test_two_digit_major():
    assert is_newer("9.0", "10.0") is False


def test_leading_zero():
    assert is_newer("1.02", "1.1") is True


def test_inner_zero():
    assert is_newer("1.0.5", "1.1") is False
