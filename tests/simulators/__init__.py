"""Strict stand-ins for the providers, served on loopback sockets.

A simulator refuses whatever the real server is known to refuse, in that server's words, and otherwise answers from a
script that names no provider. All five share one interface, so one test can drive any of them:

    from tests.simulators import Call, Fault, Reply
    from tests.simulators.gigachat import GigaChat

    with GigaChat() as sim:
        sim.script(Fault.status(429), Reply(calls=[Call("weather", {"city": "Omsk"})]), "It snows.")
        ...  # point a client at sim.base_url, with sim.key and sim.model
        assert not sim.refusals
        assert sim.requests[-1].seen.results[0].text == '{"sky":"snow"}'

The others are `openai_chat.OpenAIChat(dialect=...)`, `anthropic.Anthropic`, `gemini.Gemini` and
`openai_responses.OpenAIResponses`. Each takes `tls` (a server's `ssl.SSLContext`), `port`, `models` and `window` (the
context window, in tokens of four characters), and describes its own options in its docstring.

Telling it what to say (see `replies.py` and `faults.py`):

    sim.script(*replies)           queue replies to chat requests; a bare string or `Fault` stands for its `Reply`
    sim.brain = lambda seen: ...   answers when the queue is empty; by default "Hello", a demanded call, or valid JSON
    sim.disturb("/files", *replies)  apply a delay or an HTTP fault to the next requests whose path ends that way

Asking what happened (see `exchange.py` and `seen.py`):

    sim.requests                   chat requests: .path .headers .body .status .refusal .seen .closed_at
    sim.refusals                   requests to any endpoint that broke a rule; scripted faults are not among them
    sim.traffic                    every request
    sim.in_flight, sim.peak_in_flight

Scripted reasoning shows only where the real server would show it: Anthropic needs thinking to be on (and on newer
models `display: "summarized"`), Gemini `includeThoughts`, OpenAI Responses `reasoning.summary`, and OpenAI's Chat
Completions never shows it. `sim.finishes` and `sim.hosts` tell which finishes and hosted steps a simulator can play.

A refused request takes nothing from the script. A reply with a hosted step that the request did not offer is turned
into a refusal. An exception in a brain or a simulator is raised again when the `with` block ends.

`python -m tests.simulators gigachat [--port N]` serves one by hand.
"""

from .faults import Fault
from .replies import Call, Code, Reply, Search, Source
from .seen import Seen

__all__ = ["Call", "Code", "Fault", "Reply", "Search", "Seen", "Source"]
