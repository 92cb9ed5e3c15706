def slugify(title, most):
    spaced = "".join(char if char.isalpha() else " " for char in title)
    return "-".join(spaced.split()[:most])
