from versions import is_newer


def test_major():
    assert is_newer("2.0", "1.9") is True


def test_older():
    assert is_newer("1.1", "1.2") is False


def test_two_digits():
    assert is_newer("1.10", "1.9") is True
