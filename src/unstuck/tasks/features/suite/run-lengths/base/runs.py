def encode(text):
    pieces = []
    start = 0
    while start < len(text) - 1:
        end = start
        while end < len(text) and text[end] == text[start]:
            end += 1
        length = end - start
        pieces.append(text[start] + (str(length) if length > 2 else ""))
        start = end
    return "".join(pieces)
