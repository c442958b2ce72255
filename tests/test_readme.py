"""The two READMEs."""

import re

from tests.harness.samples import ROOT

ENGLISH, RUSSIAN = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "README.ru.md"))


def commands(text):
    lines = [line for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for line in block.splitlines()]
    return [line.partition(" # ")[0].strip() for line in lines]


def test_the_russian_readme_has_the_same_commands_as_the_english_one():
    assert commands(RUSSIAN) == commands(ENGLISH)
    assert "gateway launch opencode --model ollama/qwen3:8b" in commands(ENGLISH)


def test_the_messages_that_the_russian_readme_quotes_are_in_the_source():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "gateway").rglob("*.py"))
    quoted = re.findall(r"^\| `([^`]+)` \|", RUSSIAN, re.MULTILINE)
    assert quoted and [message for message in quoted if message not in source] == []
