"""Runs the C++ tests of one build folder, then pytest, and adds up their results."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness.postgres import environment_bin, postgres_server
from tools import CHECKOUT

# A sanitizer's own exit code is 1, which would satisfy a test that expects a clean failure.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
    "TSAN_OPTIONS": f"exitcode=99:suppressions='{CHECKOUT}/tools/tsan.supp'",
}


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "disabled":
        return "skipped"
    return "passed"


def run_suite(command: list[str], report_option: str, env: dict[str, str]) -> Counter[str]:
    """Runs a test runner and counts the outcomes in the JUnit report that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.xml"
        code = subprocess.call(
            [*command, report_option, str(report)],
            cwd=CHECKOUT,
            env={**SANITIZER_OPTIONS, **os.environ, **env},
        )
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
        counts = Counter(map(outcome, cases))
    if code != 0 and not counts["failed"]:
        counts["failed"] = 1  # The runner itself crashed, or found nothing to run.
    return counts


def main(build_folder: str, *pytest_arguments: str) -> int:
    ctest = ["ctest", "--test-dir", build_folder, "--output-on-failure", "--progress"]
    ctest += ["--no-tests=error", "--timeout", "300"]
    with postgres_server(environment_bin()) as server, server.fresh_database() as database:
        counts = run_suite(ctest, "--output-junit", {"CARAVAN_TEST_DB": database.url})
    counts += run_suite(["pytest", *pytest_arguments], "--junitxml", {})
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
