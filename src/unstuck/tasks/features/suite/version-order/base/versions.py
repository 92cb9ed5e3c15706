def parts(version):
    return [part.strip() for part in version.split(".")]


def is_newer(left, right):
    return parts(left) > parts(right)
