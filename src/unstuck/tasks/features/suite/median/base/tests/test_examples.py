from averages import median


def test_odd():
    assert median([1, 2, 9]) == 2


def test_even():
    assert median([1, 2, 3, 8]) == 2.5


def test_unordered():
    assert median([9, 1, 4]) == 4
