"""Check a packing, and print the sum of its radii. None of the agent's code runs here."""

import json
import math
import sys
from itertools import combinations
from pathlib import Path

COUNT = 26
TOLERANCE = 1e-9


def problem(circles):
    if len(circles) != COUNT:
        return f"There are {len(circles)} circles, and should be {COUNT}."
    for number, (x, y, radius) in enumerate(circles):
        if not all(0 <= radius <= room + TOLERANCE for room in (x, y, 1 - x, 1 - y)):
            return f"Circle {number} is not inside the square."
    for (i, first), (j, second) in combinations(enumerate(circles), 2):
        if math.dist(first[:2], second[:2]) + TOLERANCE < first[2] + second[2]:
            return f"Circles {i} and {j} overlap."
    return None


circles = json.loads(Path(sys.argv[1]).read_bytes())
if why := problem(circles):
    print(json.dumps({"score": None, "feedback": why}))
else:
    print(sum(radius for _, _, radius in circles))
