from cards import is_valid


def test_long():
    assert is_valid("79927398713") is True


def test_wrong_check_digit():
    assert is_valid("79927398710") is False


def test_ends_in_nine():
    assert is_valid("59") is True


def test_doubled_nine():
    assert is_valid("91") is True


def test_swapped_digits():
    assert is_valid("81") is False


def test_sixteen_digits():
    assert is_valid("4111111111111111") is True


def test_sum_of_five():
    assert is_valid("13") is False
