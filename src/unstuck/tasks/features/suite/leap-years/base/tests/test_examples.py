from dates import days_in_year


def test_common_year():
    assert days_in_year(2023) == 365


def test_leap_year():
    assert days_in_year(2024) == 366


def test_century():
    assert days_in_year(1900) == 365


def test_fourth_century():
    assert days_in_year(2000) == 366
