from pages import page, page_count


def test_last_page():
    assert page([1, 2, 3, 4, 5], 2, 3) == [4, 5]


def test_past_the_end():
    assert page([1, 2, 3], 3, 2) == []


def test_pages_of_one():
    assert page([7, 8, 9], 3, 1) == [9]


def test_no_items():
    assert page_count(0, 10) == 0


def test_one_item():
    assert page_count(1, 10) == 1


def test_exactly_full():
    assert page_count(20, 10) == 2


def test_one_over():
    assert page_count(21, 10) == 3
