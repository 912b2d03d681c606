"""Grading one program: running its suites, and judging each output outside its process."""

import sys
from dataclasses import dataclass

from verifier_ledger.grading.inside.protocol import Job
from verifier_ledger.grading.oracles import all_close, is_root, oracle_of
from verifier_ledger.grading.process import RETURNED, TIMED_OUT, JobProcess, Report
from verifier_ledger.grading.references import Reference
from verifier_ledger.grading.sandbox import Sandbox
from verifier_ledger.grading.tasks import Task
from verifier_ledger.grading.verdicts import FAIL, NOT_RUN, PASS, TIMEOUT, Limits, Verdict

# Loading gets this many tests' time, since importing a large library takes seconds.
_LOAD_FACTOR = 10
_STATUS = {FAIL: "fail", TIMEOUT: "timeout"}


@dataclass(frozen=True)
class Mode:
    """The choices, beside the task and the program, that decide a verdict."""

    limits: Limits
    first_failure: bool
    previews: bool


def grade_program(
    sandbox: Sandbox, task: Task, reference: Reference, mode: Mode, program: str
) -> Verdict:
    """Run `program` on both suites of `task`."""
    return _Grading(sandbox, task, reference, mode, program).run()


class _Grading:
    """One program's way through its tests, in as many processes as it uses up."""

    def __init__(
        self, sandbox: Sandbox, task: Task, reference: Reference, mode: Mode, program: str
    ) -> None:
        self.sandbox, self.task, self.reference = sandbox, task, reference
        self.mode, self.program = mode, program
        self.oracle = oracle_of(task)
        limits = mode.limits
        self.load_seconds = _LOAD_FACTOR * limits.test_seconds
        self.test_seconds = [
            max(limits.test_seconds, limits.reference_factor * seconds)
            for seconds in reference.seconds
        ]
        self.bits = [NOT_RUN] * task.n_tests
        self.reports = [Report("not run")] * task.n_tests
        self.failed_load: Report | None = None
        self.process: JobProcess | None = None

    def run(self) -> Verdict:
        try:
            base_status, plus_status = [self._run_suite(suite) for suite in self.task.suites]
        finally:
            if self.process is not None:
                self.process.stop()
        bits, n_base = "".join(self.bits), self.task.n_base
        return Verdict(
            task_id=self.task.task_id,
            base_status=base_status,
            plus_status=plus_status,
            base_bits=bits[:n_base],
            plus_bits=bits[n_base:],
            load_error=self.failed_load and (self.failed_load.text or self.failed_load.kind),
            digests=tuple(map(_digest, self.reports)),
            previews=tuple(map(_preview, self.reports)) if self.mode.previews else (),
        )

    def _run_suite(self, suite: range) -> str:
        """Run a suite as far as the mode and the limits allow, and return its status."""
        limits = self.mode.limits
        status, seconds_left, timeouts = None, limits.suite_seconds, 0
        for test in suite:
            loading = self._load(test, suite, seconds_left)
            if self.failed_load is not None or self.process is None:
                break
            report = self.process.next_report(min(self.test_seconds[test], seconds_left))
            self.reports[test] = report
            self.bits[test] = bit = self._judge(test, report)
            status = status or _STATUS.get(bit)
            seconds_left -= loading + report.seconds
            timeouts += bit == TIMEOUT
            if seconds_left <= 0 and test != suite[-1]:
                status = status or "timeout"
            if status and (
                self.mode.first_failure or seconds_left <= 0 or timeouts == limits.max_timeouts
            ):
                self.process.stop()
                break
        if self.failed_load is not None:
            return status or ("timeout" if self.failed_load.kind == TIMED_OUT else "fail")
        return status or "pass"

    def _load(self, test: int, suite: range, seconds_left: float) -> float:
        """Load the program if `test` starts a suite or needs a new process. Return the time."""
        if self.failed_load is not None:
            return 0.0
        if self.process is None or not self.process.running:
            self.process = JobProcess(self.sandbox, self._job(test, suite, seconds_left))
        elif test != suite.start:
            return 0.0
        report = self.process.next_report(self.load_seconds)
        if report.kind != RETURNED:
            self.failed_load = report
        return report.seconds

    def _job(self, test: int, suite: range, seconds_left: float) -> Job:
        tests = list(zip(self.task.inputs, self.test_seconds, strict=True))
        suites = [(seconds_left, tests[test : suite.stop])]
        if later := tests[suite.stop :]:
            suites.append((self.mode.limits.suite_seconds, later))
        return Job(
            program=self.program,
            entry_point=self.task.entry_point,
            view=self.oracle.view,
            numbers=self.oracle.is_root or any(self.reference.tolerances),
            previews=self.mode.previews,
            memory_bytes=int(self.mode.limits.memory_gib * 2**30),
            load_seconds=self.load_seconds,
            suites=suites,
        )

    def _judge(self, test: int, report: Report) -> str:
        if report.kind == TIMED_OUT:
            return TIMEOUT
        return PASS if report.kind == RETURNED and self._is_right(test, report) else FAIL

    def _is_right(self, test: int, report: Report) -> bool:
        task, reference = self.task, self.reference
        if self.oracle.is_root:
            return is_root(report.numbers, task.arguments(test)[0], task.atol)
        return (
            report.digest.hex() == reference.digests[test]
            or self.oracle.accepts_anything
            or report.digest == self.oracle.second_digest(task, test)
            or all_close(
                report.numbers, bytes.fromhex(reference.numbers[test]), reference.tolerances[test]
            )
        )


def _preview(report: Report) -> str:
    return report.text if report.kind == RETURNED else f"{report.kind} {report.text}".strip()


def _digest(report: Report) -> str | None:
    # Most programs give the same output, and a large run holds millions of these.
    return sys.intern(report.digest.hex()) if report.kind == RETURNED else None
