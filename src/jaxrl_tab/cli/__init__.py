"""The command line: argument parsing and printing, nothing else."""

from jaxrl_tab.cli.app import main

__all__ = ["main"]
