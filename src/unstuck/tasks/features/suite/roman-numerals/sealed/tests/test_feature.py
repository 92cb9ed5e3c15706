from numerals import from_roman


def test_repeated():
    assert from_roman("III") == 3


def test_ninety():
    assert from_roman("XC") == 90


def test_year():
    assert from_roman("MCMXCIV") == 1994


def test_lower_case():
    assert from_roman("xlii") == 42


def test_spaces():
    assert from_roman(" IX ") == 9


def test_largest():
    assert from_roman("MMMCMXCIX") == 3999
