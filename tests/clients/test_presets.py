"""The README's launch commands for presets, with the real clients. Only the simulator's URL is added."""

import pytest

from tests.clients.workstation import EXEC, RUN, CodexRun, OpenCodeRun
from tests.simulators.anthropic import Anthropic
from tests.simulators.openai_chat import OpenAIChat

pytestmark = pytest.mark.clients


def test_codex_answers_with_only_an_anthropic_key(workstation, lab):
    sim = lab.enter_context(Anthropic())
    sim.script("Hello.")
    flags = ("--model", "anthropic/claude-sonnet-4-6", "--provider", f"anthropic={sim.origin}")
    done = workstation.gateway("launch", "codex", *flags, "--", *EXEC, "Hi", variables={"ANTHROPIC_API_KEY": sim.key})
    run = CodexRun(done)
    assert (run.answer, run.warnings, sim.requests[0].seen.model) == ("Hello.", [], "claude-sonnet-4-6")


def test_opencode_answers_on_ollama_with_no_key(workstation, lab):
    sim = lab.enter_context(OpenAIChat("ollama", window=32_768))
    sim.script("Hello.")
    flags = ("--model", "ollama/qwen3:8b", "--provider", f"ollama={sim.origin}")
    run = OpenCodeRun(workstation.gateway("launch", "opencode", *flags, "--", *RUN, "Hi"))
    assert (run.answer, run.status, sim.refusals) == ("Hello.", 0, [])
