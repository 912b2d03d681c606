"""The `verifier-ledger` command. Each subcommand is imported only when it is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import click

from verifier_ledger.errors import BuildError, InputError


class BadInput(click.ClickException):
    """Shown as a plain message, with the exit status of a usage error."""

    exit_code = 2


class Failed(click.ClickException):
    """Shown as a plain message. Status 1 is kept for a certificate of leakage."""

    exit_code = 3


class LazyGroup(click.Group):
    """A group whose subcommands are named as ``module:attribute`` within this package."""

    def __init__(self, name: str, subcommands: Mapping[str, str], **settings: Any) -> None:
        super().__init__(name, **settings)
        self.subcommands = subcommands

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.subcommands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.subcommands:
            return None
        command: click.Command = resolve_name(f"verifier_ledger.{self.subcommands[cmd_name]}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, PermissionError, NotADirectoryError, IsADirectoryError) as error:
            raise BadInput(str(error)) from None
        except (BuildError, OSError) as error:
            raise Failed("\n".join([*getattr(error, "__notes__", ()), str(error)])) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)


STUDIES = ("programs", "pricing", "certificates", "ssv", "osverify", "judges", "examples")

record = LazyGroup(
    "record",
    {study: f"recording.{study}:command" for study in STUDIES},
    help="Remake a study's recording in data/.",
)
main = LazyGroup(
    "verifier-ledger",
    {
        "check": "building.commands:check",
        "build": "building.commands:build",
        "init": "building.commands:init",
        "grade": "grading.command:command",
        "record": "cli:record",
    },
    help="Audit gains for leaks, ration expensive checks, and compare verifiers.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="verifier-ledger")(main)
