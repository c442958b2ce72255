"""Each file in `tests/captures/` replays as it was recorded."""

import asyncio

import pytest

from gateway.cli.replay.redact import redact
from gateway.diagnostics.capture.format import read_capture
from tests.diagnostics.helpers import replay_diff
from tests.harness.samples import ROOT

FILES = sorted((ROOT / "tests" / "captures").glob("*.json"))

every_capture = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def test_there_are_captures():
    assert FILES


@every_capture
def test_a_saved_capture_replays(file):
    diff = replay_diff(file)

    assert not diff, f"If this change is intended, run: gateway replay --update {file}\n{diff}"


@every_capture
def test_a_saved_capture_ends_the_same_way_after_redaction(file):
    assert asyncio.run(redact(read_capture(file))).same_outcome
