from numerals import from_roman


def test_one_symbol():
    assert from_roman("X") == 10


def test_added():
    assert from_roman("XVI") == 16


def test_subtracted():
    assert from_roman("IV") == 4
