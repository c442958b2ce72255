"""The generated parts of the manual's reference pages: commands, limits, tested clients and the index of decisions."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

from contracts.limits import limit_sections
from contracts.markdown import table
from gateway.cli import main

ROOT = Path(__file__).parents[1]

# Each client's name, its package, the APIs that it is tested on, and its tests.
_CLIENTS = (
    ("Codex", "@openai/codex", "Responses, over HTTP and WebSocket", "tests/clients"),
    ("Claude Code", "@anthropic-ai/claude-code", "Messages", "tests/clients/test_claude_code.py"),
    ("OpenCode", "opencode-ai", "Chat Completions, Responses", "tests/clients/test_opencode.py"),
    ("Gemini CLI", "@google/gemini-cli", "Gemini", "tests/clients/test_gemini_cli.py"),
    ("OpenAI's Python SDK", "openai", "Responses, Chat Completions", "tests/protocols"),
    ("Anthropic's Python SDK", "anthropic", "Messages", "tests/protocols/messages"),
    ("Google's Python SDK", "google-genai", "Gemini", "tests/protocols/gemini"),
)


def blocks() -> dict[str, str]:
    return {
        "commands": "\n".join(_command_sections(click.Context(main, info_name="gateway"))),
        "limits": "\n".join(limit_sections()),
        "tested clients": _tested_clients(),
        "decisions": _decisions(),
    }


def _command_sections(context: click.Context) -> Iterator[str]:
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _command_sections(click.Context(command.get_command(context, name), context, name))
        return
    usage = " ".join((context.command_path, *command.collect_usage_pieces(context)))
    description = re.sub(r"^ +", "", command.help.strip(), flags=re.MULTILINE)
    yield f"## `{context.command_path}`\n\n```text\n{usage}\n```\n\n{description}\n"
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    if options := [(f"`{flags}`", " ".join(text.split())) for flags, text in records]:
        yield table(("Option", "Meaning"), options)


def _tested_clients() -> str:
    versions = json.loads(_read(ROOT / "tests/clients/package.json"))["dependencies"]
    versions |= dict(re.findall(r"^([\w-]+)==(\S+)", _read(ROOT / "constraints.txt"), re.MULTILINE))
    rows = ((name, versions[package], apis, f"[`{tests}`](../{tests})") for name, package, apis, tests in _CLIENTS)
    return table(("Client", "Version", "API", "Tests"), rows)


def _decisions() -> str:
    records = (file for file in (ROOT / "docs/adr").glob("*.md") if file.name != "README.md")
    return "".join(sorted(f"- [{_read(file).splitlines()[0].removeprefix('# ')}]({file.name})\n" for file in records))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")
