"""The `beckon` command. Each subcommand imports its own module when it runs, so that `--help` is instant."""

import sys
from typing import Annotated

import typer

from core.errors import SetupError

app = typer.Typer(
    help="One Slack app in which your AI agents work as colleagues.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would show local variables, tokens among them
)
runs_app = typer.Typer(rich_markup_mode=None)
runtime_app = typer.Typer(help="Run agents on another computer.", no_args_is_help=True, rich_markup_mode=None)
worktrees_app = typer.Typer(help="Coding agents' git worktrees.", no_args_is_help=True, rich_markup_mode=None)
database_app = typer.Typer(help="Move the database.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(runs_app, name="runs")
app.add_typer(runtime_app, name="runtime")
app.add_typer(worktrees_app, name="worktrees")
app.add_typer(database_app, name="database")

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def main() -> None:
    try:
        app(prog_name="beckon")
    except SetupError as error:
        sys.exit(str(error))


@app.command()
def run() -> None:
    """Run the bot, with its local runtimes."""
    from bot.cli import serve

    serve.bot()


@app.command()
def check() -> None:
    """Validate beckon.toml, and list what it defines."""
    from bot.cli import check

    check.report()


@runs_app.callback(invoke_without_command=True)
def runs(
    context: typer.Context,
    json: Json = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many, newest first.")] = 50,
) -> None:
    """List the latest runs."""
    if not context.invoked_subcommand:
        from bot.cli import run_log

        run_log.latest(limit, json)


@runs_app.command()
def show(id: Annotated[int, typer.Argument(min=1, max=10**18)], json: Json = False) -> None:
    """Show one run's triggers, prompt, steps, usage and result."""
    from bot.cli import run_log

    run_log.show(id, json)


@runtime_app.command()
def token(name: str) -> None:
    """Issue the token of a remote runtime. Its old one stops working."""
    from bot.cli import storage

    storage.token(name)


@runtime_app.command()
def connect(
    url: str,
    allow_http: Annotated[bool, typer.Option("--allow-http", help="Allow plain HTTP beyond this computer.")] = False,
) -> None:
    """Execute the runs of the runtime that BECKON_RUNTIME_TOKEN belongs to."""
    from bot.cli import serve

    serve.runtime(url, allow_http)


@worktrees_app.command("list")
def list_worktrees() -> None:
    """List them, with what would keep each from being pruned."""
    from bot.cli import worktrees

    worktrees.show()


@worktrees_app.command()
def prune(
    idle_days: Annotated[float, typer.Option(min=0, help="Only those unused for this long.")] = 0,
    ignored: Annotated[bool, typer.Option("--ignored", help="Files that git ignores may be discarded.")] = False,
) -> None:
    """Remove those that hold no unsaved work. Their branches stay."""
    from bot.cli import worktrees

    worktrees.prune(idle_days, ignored)


@database_app.command()
def copy(url: Annotated[str, typer.Argument(help="postgresql://HOST/NAME")]) -> None:
    """Copy the SQLite database into an empty PostgreSQL one. Stop the bot first."""
    from bot.cli import storage

    storage.copy(url)
