"""Checking what papermill injected, since it only warns of a name that it does not know."""

import ast
import difflib
from collections.abc import Mapping, MutableMapping
from typing import Any

from verifier_ledger.errors import InputError
from verifier_ledger.notebook import rules

ALWAYS = {"output_dir": rules.path(), "seed": rules.whole(0)}
WHERE_DEFINED = {
    "data_dir": rules.optional(rules.path()),
    "data": rules.optional(rules.path()),
    "columns": rules.optional(rules.mapping()),
}
INJECTED_HEADER = "# Parameters\n"


def _assigned_names(source: str) -> list[str]:
    return [
        ast.unparse(target)
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign)
        for target in node.targets
    ]


def check_parameters(namespace: MutableMapping[str, Any], own: Mapping[str, rules.Rule]) -> None:
    """Refuse unknown names, then check each parameter and store its cleaned value."""
    cells: list[str] = namespace.get("In", [])
    injected = [cell for cell in cells if cell.startswith(INJECTED_HEADER)]
    defaults = next((cell for cell in cells if "output_dir" in cell), None)
    defined = _assigned_names(defaults) if injected and defaults else namespace
    known = ALWAYS | {name: rule for name, rule in WHERE_DEFINED.items() if name in defined}
    known |= own
    for name in (name for cell in injected for name in _assigned_names(cell)):
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(
                f"Unknown parameter {name!r}.{hint} This notebook takes {', '.join(known)}."
            )
    for name, rule in known.items():
        if name not in namespace:
            raise InputError(f"The parameters cell does not set {name}.")
        namespace[name] = rule(f"parameter {name}", namespace[name])
