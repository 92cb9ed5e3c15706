from bookings import merge


def test_nothing():
    assert merge([]) == []


def test_touching():
    assert merge([(1, 3), (3, 5)]) == [(1, 5)]


def test_nested():
    assert merge([(1, 9), (2, 3)]) == [(1, 9)]


def test_out_of_order():
    assert merge([(7, 8), (1, 2)]) == [(1, 2), (7, 8)]


def test_chain():
    assert merge([(4, 7), (1, 5), (6, 9)]) == [(1, 9)]


def test_small_gap():
    assert merge([(1, 2), (3, 4)]) == [(1, 2), (3, 4)]


def test_third_joins_second():
    assert merge([(0, 1), (3, 6), (5, 8)]) == [(0, 1), (3, 8)]
