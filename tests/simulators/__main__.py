"""Serves one simulator until interrupted, and prints the variables that point at it."""

import argparse
import contextlib
import importlib
import shlex
import threading

CLASSES = {
    "gigachat": "GigaChat",
    "openai_chat": "OpenAIChat",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "openai_responses": "OpenAIResponses",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulators", description=__doc__)
    parser.add_argument("provider", choices=CLASSES)
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    parser.add_argument("--dialect", default=argparse.SUPPRESS, help="for openai_chat")
    parser.add_argument("--scope", default=argparse.SUPPRESS, help="for gigachat")
    options = vars(parser.parse_args())
    provider = options.pop("provider")
    simulator = getattr(importlib.import_module(f".{provider}", __package__), CLASSES[provider])
    with simulator(**options) as sim, contextlib.suppress(KeyboardInterrupt):
        for name, value in sim.env().items():
            print(f"export {name}={shlex.quote(value)}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
