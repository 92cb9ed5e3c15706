from dates import days_in_year


def test_next_fourth_century():
    assert days_in_year(2400) == 366


def test_other_century():
    assert days_in_year(2100) == 365


def test_even_year():
    assert days_in_year(2022) == 365


def test_odd_year():
    assert days_in_year(2001) == 365


def test_leap_year():
    assert days_in_year(1996) == 366


def test_early_leap_year():
    assert days_in_year(1604) == 366
