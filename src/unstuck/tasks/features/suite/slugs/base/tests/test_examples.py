from slugs import slugify


def test_plain():
    assert slugify("hello world", 5) == "hello-world"


def test_capitals():
    assert slugify("Hello, World!", 5) == "hello-world"
