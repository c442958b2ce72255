"""The `llamacpp` preset on the real server."""

import pytest

from tests.live.conftest import WINDOW
from tests.live.prepare import MODEL

pytestmark = pytest.mark.live


def test_the_preset_finds_the_model_and_its_true_window_and_answers_the_sdk(lab, llama_url):
    gateway = lab.gateway({"GATEWAY_PROVIDERS": f"llamacpp={llama_url.removesuffix('/v1')}"})
    gateway.run(gateway.pipeline.routes.all[0].inventory.attempted.wait())
    [model] = gateway.http.get("/models").json()["models"]
    assert (model["slug"], model["context_window"]) == (f"llamacpp/{MODEL.name}", WINDOW)
    assert gateway.sdk.responses.create(model=model["slug"], input="Hi", max_output_tokens=16, timeout=150).output_text
