"""Test results from JUnit XML. Terminal text is shown to the agent, and never believed."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

MAX_BYTES = 50_000_000


def read_results(path: Path) -> dict[str, bool] | None:
    """Whether each test passed, by name. A skipped test has not. None if there is no report."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_BYTES:
        return None
    try:
        cases = ElementTree.parse(path).iter("testcase")
    except (ElementTree.ParseError, OSError):
        return None
    results: dict[str, bool] = {}
    for case in cases:
        name = f"{case.get('classname')}::{case.get('name')}"
        passed = not any(child.tag in ("failure", "error", "skipped") for child in case)
        results[name] = passed and results.get(name, True)  # a failed teardown is a second entry
    return results


def number_cases(results: dict[str, bool]) -> dict[str, bool]:
    """Name each case of a parametrised test by its position, and not by its parameters."""
    seen: Counter[str] = Counter()
    numbered = {}
    for name, passed in results.items():
        test = name.partition("[")[0]
        seen[test] += 1
        numbered[f"{test}[{seen[test]}]"] = passed
    return numbered
