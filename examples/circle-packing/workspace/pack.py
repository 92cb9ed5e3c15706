"""Equal circles on a grid of six by five."""

import json

circles = [[(n % 6 + 0.5) / 6, (n // 6 + 0.5) / 5, 1 / 12] for n in range(26)]
print(json.dumps(circles))
