from cards import is_valid


def test_valid():
    assert is_valid("18") is True


def test_invalid():
    assert is_valid("19") is False


def test_odd_length():
    assert is_valid("125") is True


def test_four_digits():
    assert is_valid("4242") is True
