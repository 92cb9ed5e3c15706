def page(items, number, size):
    start = (number - 1) * size
    return items[start : start + size]


def page_count(total, size):
    return (total + size - 1) // size
