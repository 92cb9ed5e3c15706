def parts(version):
    numbers = [int(part) for part in version.split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers


def is_newer(left, right):
    return parts(left) > parts(right)
