def slugify(title, most):
    spaced = "".join(char if char.isalnum() else " " for char in title)
    return "-".join(spaced.lower().split()[:most])
