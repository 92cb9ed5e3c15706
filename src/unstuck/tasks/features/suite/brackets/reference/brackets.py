OPENERS = {")": "(", "]": "[", "}": "{"}


def is_balanced(text):
    stack = []
    for char in text:
        if char in OPENERS.values():
            stack.append(char)
        elif char in OPENERS and (not stack or stack.pop() != OPENERS[char]):
            return False
    return not stack
