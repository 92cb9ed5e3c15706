VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}


def from_roman(text):
    total = 0
    previous = 0
    for symbol in text.strip().upper():
        value = VALUES[symbol]
        if previous < value:
            total -= 2 * previous
        total += value
        previous = value
    return total
