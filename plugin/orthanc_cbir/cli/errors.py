"""How a command reports what its user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


class CommandError(Exception):
    """The message names the cause and what to do, and is shown without a traceback."""


@contextmanager
def reported() -> Iterator[None]:
    """Turns a `CommandError`, or a file that cannot be used, into a message and exit status 1."""
    try:
        yield
    except (CommandError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
