from bookings import merge


def test_apart():
    assert merge([(1, 2), (5, 6)]) == [(1, 2), (5, 6)]


def test_overlap():
    assert merge([(1, 4), (3, 6)]) == [(1, 6)]
