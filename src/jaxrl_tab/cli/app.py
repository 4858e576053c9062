"""The commands of `jaxrl-tab`, and how their failures reach the terminal."""

import typer

from jaxrl_tab.cli import verify

app = typer.Typer(add_completion=False, no_args_is_help=True)
app.command("verify")(verify.verify)


def main() -> None:
    """Run the command line."""
    app()
