"""What programs and scripts could use of each release still works. The lists in tests/fixtures are never edited.

A list of names has a line for each module. In a signature, `=` marks a default and `_` a parameter without a name.
"""

import functools
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from bot.cli import app


def released(kind):
    files = sorted(Path(__file__).parents[1].glob(f"fixtures/{kind}-*.txt"))
    return [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def check_signature(function, old):
    """Calls in the old style still bind, each argument to the parameter that it had."""
    positional, _, keywords = old.replace("**kwargs", "").replace("*args", "*").partition("*")
    positional, keywords = ([each for each in part.split(",") if each] for part in (positional, keywords))
    signature = inspect.signature(function)
    for given in (lambda each: True, lambda each: not each.endswith("=")):
        names = [each.rstrip("=") for each in positional if given(each)]
        bound = signature.bind(*names, **{each.rstrip("="): each.rstrip("=") for each in keywords if given(each)})
        assert all(value in (name, "_") for name, value in bound.arguments.items() if isinstance(value, str)), bound


def test_every_module_function_class_and_parameter_is_still_there():
    broken = []
    for module, *names in map(str.split, released("names")):
        for entry in names or ["__name__"]:
            name, has_signature, signature = entry.removesuffix(")").partition("(")
            try:
                found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
                if has_signature:
                    check_signature(found, signature)
            except (ImportError, AttributeError, TypeError, AssertionError) as error:
                broken.append(f"{module} {entry}: {error}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("line", released("commands"))
def test_every_command_and_flag_is_still_there(line):
    words, _, options = line.partition(":")
    command = functools.reduce(lambda group, name: group.commands[name], words.split()[1:], typer.main.get_command(app))
    present = {each if each.startswith("-") else each.upper(): param for param in command.params for each in param.opts}
    assert set(options.split()) <= present.keys()
    assert not [name for name, param in present.items() if param.required and name not in options.split()]


@pytest.mark.slow
def test_an_old_path_gives_the_same_object_even_as_a_programs_first_import():
    program = """
import bot.sandbox.records
from bot.sandbox import Sandbox
from core import model, outbox
from core.runtimes.protocol import Link

from bot import fake_slack
from core.domain import records
from core.runtimes import protocol

assert (model, model.Letter, model.__spec__.name) == (records, records.OutboxEntry, "core.domain.records")
assert (Sandbox, bot.sandbox.records) == (fake_slack.FakeSlack, fake_slack.records)
assert (Link, outbox.say) == (protocol.RunContext, outbox.to_thread)
assert not hasattr(model, "Nothing")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
