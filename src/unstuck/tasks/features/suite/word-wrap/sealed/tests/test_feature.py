from wrapping import wrap


def test_exact_fit():
    assert wrap("ab cd", 5) == ["ab cd"]


def test_one_over():
    assert wrap("ab cde", 5) == ["ab", "cde"]


def test_long_first_word():
    assert wrap("abcdefg hi", 4) == ["abcdefg", "hi"]


def test_long_last_word():
    assert wrap("hi abcdefg", 4) == ["hi", "abcdefg"]


def test_no_text():
    assert wrap("", 5) == []


def test_extra_spaces():
    assert wrap(" a   b ", 9) == ["a b"]


def test_three_lines():
    assert wrap("a b c d e", 3) == ["a b", "c d", "e"]
