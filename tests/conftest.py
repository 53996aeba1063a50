"""Fails any pytest suite that has an unexpected skip in CI. See expected-skips.toml."""

import pytest
from expected_skips import SkippedTest, list_skip_errors


class SkipGuard:
    def __init__(self):
        self.skipped_tests = []

    def record_skip(self, report):
        if hasattr(report, "wasxfail"):
            self.skipped_tests.append(SkippedTest(report.nodeid, report.wasxfail))
        elif report.skipped:
            _path, _line_number, message = report.longrepr
            self.skipped_tests.append(SkippedTest(report.nodeid, message.removeprefix("Skipped: ")))

    def pytest_collectreport(self, report):
        """Records a skipped module, such as one whose `importorskip` fails."""
        self.record_skip(report)

    def pytest_runtest_logreport(self, report):
        self.record_skip(report)

    def pytest_sessionfinish(self, session):
        if list_skip_errors(self.skipped_tests) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for error in list_skip_errors(self.skipped_tests):
            terminalreporter.write_line(error, red=True)


def pytest_configure(config):
    config.pluginmanager.register(SkipGuard())
