def wrap(text, width):
    lines = []
    line = ""
    for word in text.split():
        if len(line) + len(word) > width:
            lines.append(line)
            line = ""
        line = line + " " + word
    return [*lines, line]
