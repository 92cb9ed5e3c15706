from slugs import slugify


def test_digits():
    assert slugify("top 10 tips", 5) == "top-10-tips"


def test_digits_in_a_word():
    assert slugify("MP3 Player", 5) == "mp3-player"


def test_limit():
    assert slugify("a b c d", 2) == "a-b"


def test_spaces():
    assert slugify("  far   apart ", 5) == "far-apart"


def test_only_punctuation():
    assert slugify("?!", 5) == ""


def test_underscore():
    assert slugify("Snake_Case", 5) == "snake-case"
