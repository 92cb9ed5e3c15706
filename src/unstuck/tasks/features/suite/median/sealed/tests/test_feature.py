from averages import median


def test_empty():
    assert median([]) is None


def test_single():
    assert median([7]) == 7


def test_pair():
    assert median([4, 1]) == 2.5


def test_repeats():
    assert median([5, 1, 5, 1, 5]) == 5


def test_negative():
    assert median([-1, -8, -3, -2]) == -2.5


def test_six():
    assert median([60, 10, 50, 20, 40, 30]) == 35
