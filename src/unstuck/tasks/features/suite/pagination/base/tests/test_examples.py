from pages import page, page_count


def test_first_page():
    assert page([1, 2, 3, 4, 5], 1, 3) == [1, 2, 3]


def test_second_page():
    assert page([1, 2, 3, 4, 5], 2, 2) == [3, 4]


def test_partial_page_counts():
    assert page_count(5, 2) == 3


def test_full_pages():
    assert page_count(12, 3) == 4


def test_one_on_the_last_page():
    assert page_count(41, 10) == 5
