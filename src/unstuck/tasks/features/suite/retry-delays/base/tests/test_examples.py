from retries import delays


def test_one_wait():
    assert delays(7, 60, 2) == [7]


def test_two_waits():
    assert delays(2, 60, 3) == [2, 4]


def test_doubling():
    assert delays(5, 60, 4) == [5, 10, 20]
