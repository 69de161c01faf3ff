"""The `wl` command. Each module here holds one command, and imports its heavy code only when it runs."""

import sys
from importlib import import_module

import typer

from wl.cli.failures import explained

COMMANDS = (
    "demo",
    "prepare",
    "synth",
    "align",
    "nbest",
    "train",
    "correct",
    "evaluate",
    "transcribe",
    "distill",
    "export",
)

app = typer.Typer(
    help="Two-pass speech recognition: Whisper proposes; a tuned Whisper and a LLaMA correct.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name in COMMANDS:
    app.command(name)(getattr(import_module(f"wl.cli.{name}"), name))


def main(*command: str) -> None:
    with explained():
        app([*command, *sys.argv[1:]], prog_name="wl")
