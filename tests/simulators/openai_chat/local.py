"""The local servers' own endpoints. Ollama's and llama.cpp's follow what Ollama 0.24 and build 9222 answered."""

import json

from aiohttp import web

from ..exchange import require
from ..wire import count_tokens

MODEL_MAXIMUM = 262_144


def listed_fields(sim):
    return {
        "ollama": {"owned_by": "library"},
        "vllm": {"owned_by": "vllm", "max_model_len": sim.window},
        "llamacpp": {"owned_by": "llamacpp", "meta": {"n_ctx": sim.window, "n_ctx_train": MODEL_MAXIMUM}},
    }.get(sim.dialect, {})


def routes(sim):
    def show(body):
        sim.check_model(body["model"], 404)
        info = {"general.architecture": "llama", "llama.context_length": MODEL_MAXIMUM}
        return {"model_info": info, "capabilities": ["completion", "vision", *["tools"] * sim.template_has_tools]}

    def running(_):
        return {"models": [{"name": name, "context_length": sim.window} for name in sim.loaded]}

    def load(body):
        sim.check_model(body["model"], 404)
        sim.loaded.add(body["model"])
        return {"done": True, "done_reason": "load"}

    def native_chat(body):
        load(body)
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "cannot unmarshal content of type string")
            for call in message.get("tool_calls", ()):
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal arguments of type map")
        tokens = sum(count_tokens(message.get("content", "")) for message in body["messages"])
        require(tokens <= sim.window or body.get("truncate", True), "the input length exceeds the context length")
        return {"done": True, "prompt_eval_count": min(tokens, sim.window)}

    def properties(_):
        return {
            "default_generation_settings": {"n_ctx": sim.window},
            "chat_template_caps": {"supports_tools": sim.template_has_tools},
        }

    def apply_template(body):
        return {"prompt": json.dumps([body["messages"], sim.template_has_tools and body.get("tools")])}

    endpoints = {
        "ollama": [
            ("POST", "/api/show", show),
            ("GET", "/api/ps", running),
            ("POST", "/api/generate", load),
            ("POST", "/api/chat", native_chat),
        ],
        "llamacpp": [("GET", "/props", properties), ("POST", "/apply-template", apply_template)],
    }
    return [web.route(method, path, sim.endpoint(answer)) for method, path, answer in endpoints.get(sim.dialect, ())]
