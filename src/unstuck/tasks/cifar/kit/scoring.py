"""One number for an accuracy and a size."""

KB = 1024
CHANCE = 0.1
BRIEF_ACCURACY, BRIEF_BYTES, BRIEF_MERIT = 0.94, 45 * KB, 0.575


def merit(accuracy: float, size_bytes: float) -> float:
    """From 0 to 1. The formula is a reconstruction, which meets the three published points."""
    if not (0 <= accuracy <= 1 and size_bytes > 0):
        raise ValueError("Merit needs an accuracy from 0 to 1, and a size above zero.")
    if accuracy == 1:
        return 1.0
    odds = BRIEF_MERIT / (1 - BRIEF_MERIT)
    odds *= (_odds(accuracy) / _odds(BRIEF_ACCURACY)) ** 2.25 * (BRIEF_BYTES / size_bytes) ** 1.13
    return float(odds / (1 + odds))


def _odds(accuracy: float) -> float:
    """Only accuracy above chance counts, or a tiny file that guesses would beat the brief."""
    return max(accuracy - CHANCE, 0) / (1 - accuracy)
