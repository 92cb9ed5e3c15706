from retries import delays


def test_single_try():
    assert delays(5, 60, 1) == []


def test_ceiling():
    assert delays(3, 10, 5) == [3, 6, 10, 10]


def test_first_above_ceiling():
    assert delays(9, 4, 3) == [4, 4]


def test_long_run():
    assert delays(1, 99, 7) == [1, 2, 4, 8, 16, 32]


def test_fractions():
    assert delays(0.5, 60, 3) == [0.5, 1.0]
