"""Per-test outcomes from other tools' reports, as mappings from test name to passed."""

from xml.etree import ElementTree

from verifier_ledger.errors import InputError
from verifier_ledger.tables.records import json_lines
from verifier_ledger.tables.text import StrPath, existing_file, open_text

_NOT_PASSED = {"failure", "error", "skipped"}


def read_junit(path: StrPath) -> dict[str, bool]:
    """Read which tests passed from a JUnit XML report, such as ``pytest --junitxml`` writes.

    Parameters
    ----------
    path
        The report.

    Returns
    -------
    dict
        Whether each test passed, by ``classname::name``. A test that failed, raised an error or
        was skipped did not pass. One that is listed twice must pass both times.

    Raises
    ------
    InputError
        If the file is not a JUnit report.
    """
    file = existing_file(path)
    try:
        report = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file}: not valid XML ({error}).") from None
    for element in report.iter():
        element.tag = element.tag.rpartition("}")[2]  # some tools add a namespace
    if report.tag not in ("testsuites", "testsuite"):
        raise InputError(f"{file}: not a JUnit report, since it starts with <{report.tag}>.")
    outcomes: dict[str, bool] = {}
    for number, case in enumerate(report.iter("testcase"), start=1):
        if not case.get("name"):
            raise InputError(f"{file}: testcase {number} has no name.")
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        ran = case.get("status") not in ("notrun", "disabled")  # GoogleTest and CTest
        passed = ran and not any(child.tag in _NOT_PASSED for child in case)
        outcomes[name] = passed and outcomes.get(name, True)
    return outcomes


def read_graded(path: StrPath) -> list[tuple[str, dict[str, bool]]]:
    """Read which tests each program passed from the output of ``verifier-ledger grade``.

    Parameters
    ----------
    path
        The verdicts, graded on every test and not only up to the first failure.

    Returns
    -------
    list of (str, dict)
        For each line, its task and whether each test passed, by names such as ``base/0`` and
        ``plus/17``. A test that timed out or was not run did not pass.

    Raises
    ------
    InputError
        If a line is not a verdict.
    """
    graded = []
    with open_text(path) as stream:
        for number, verdict in json_lines(stream, str(path), []):
            for field in ("task_id", "base_bits", "plus_bits"):
                value = verdict.get(field) if isinstance(verdict, dict) else None
                if not isinstance(value, str) or (field != "task_id" and value.strip("01T-")):
                    raise InputError(
                        f"{path}, line {number}: field {field} is missing, or is not as "
                        "`verifier-ledger grade` writes it."
                    )
            outcomes = {
                f"{part}/{index}": bit == "1"
                for part in ("base", "plus")
                for index, bit in enumerate(verdict[f"{part}_bits"])
            }
            graded.append((verdict["task_id"], outcomes))
    return graded
