"""count_tests.py BAZEL_EVENTS PYTEST_XML: prints one line that counts the test cases of both."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def bazel_reports(events: Path) -> Iterator[Path]:
    for line in events.read_text().splitlines():
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.xml":
                yield Path(unquote(urlparse(output["uri"]).path))


def outcomes(report: Path) -> Iterator[str]:
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        yield (
            "failed"
            if tags & {"failure", "error"}
            else "skipped"
            if "skipped" in tags
            else "passed"
        )


def main() -> None:
    events, pytest_report = map(Path, sys.argv[1:])
    cpp = Counter(outcome for report in bazel_reports(events) for outcome in outcomes(report))
    python = Counter(outcomes(pytest_report))
    both = cpp + python
    print(
        f"{both['passed']} passed, {both['failed']} failed, {both['skipped']} skipped "
        f"({cpp.total()} C++ tests, {python.total()} Python tests)"
    )


if __name__ == "__main__":
    main()
