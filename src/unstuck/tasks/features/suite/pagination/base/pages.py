def page(items, number, size):
    start = number * size
    return items[start : start + size]


def page_count(total, size):
    return (total + size) // size
