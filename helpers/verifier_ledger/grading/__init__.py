"""Per-test outcomes of untrusted programs on MBPP+, HumanEval+ and tasks of their form."""

from verifier_ledger.grading.grader import Grader
from verifier_ledger.grading.samples import read_samples
from verifier_ledger.grading.sandbox import bubblewrap_works
from verifier_ledger.grading.tasks import Task, read_tasks
from verifier_ledger.grading.verdicts import Limits, Verdict

__all__ = ["Grader", "Limits", "Task", "Verdict", "bubblewrap_works", "read_samples", "read_tasks"]
