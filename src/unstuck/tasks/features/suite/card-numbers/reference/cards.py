def is_valid(number):
    total = 0
    for place, char in enumerate(reversed(number)):
        digit = int(char)
        if place % 2 == 1:
            digit *= 2
        total += digit - 9 if digit > 9 else digit
    return total % 10 == 0
