"""The clauses that can be seen from outside a server. `docs/contract.md` has their full text."""

from typing import NamedTuple


class Clause(NamedTuple):
    title: str
    in_adr: bool  # Whether gpt2giga's ADR on Responses execution states it.
    needs: str = "No reply showed it."  # Why it may be `not shown`.


_PROVIDER = "It needs --provider-port."
_STREAM = "The server sent no stream with output."

CLAUSES = {
    "R3": Clause("There is no fallback", True, _PROVIDER),
    "R5": Clause("An alias matches exactly, and the reply names it", True),
    "R6": Clause("The path works with and without a version prefix", True),
    "A3": Clause("A refusal comes before the provider is contacted", True, _PROVIDER),
    "A4": Clause("An unknown or invalid field is refused", True),
    "A5": Clause("A body cannot set a host or a credential", True),
    "A7": Clause("null is the same as an absent field", False),
    "A10": Clause("Output is accepted back as input", False),
    "S1": Clause("A reply is one Response with its real status", True),
    "S2": Clause("Token counts are never estimated", True, _PROVIDER),
    "S3": Clause("One response.created comes first", True, _STREAM),
    "S4": Clause("An item or a part is added before its deltas", True, _STREAM),
    "S5": Clause("Argument deltas come before their done event", True, "The model made no tool call."),
    "S6": Clause("Usage appears only after the provider reports it", True, _STREAM),
    "S7": Clause("One terminal event comes last", True, _STREAM),
    "S8": Clause("An error ends the stream", True, "No stream failed. Use --provider-port to make one fail."),
    "S9": Clause("A broken provider reply is provider_protocol_error", True, _PROVIDER),
    "S10": Clause("A disconnect cancels the provider call", True, _PROVIDER),
    "S11": Clause("An early failure has a real HTTP status", False, _PROVIDER),
    "S12": Clause("A call that was cut off gets no done event", False, _PROVIDER),
    "S13": Clause("Deltas, done events and the final object agree", False, _STREAM),
    "E1": Clause("An error has OpenAI's format", True, "The server returned no error."),
    "E2": Clause("An error has no user content, secret or provider text", True, "The server returned no error."),
    "E3": Clause("Errors have the stable codes", True, "The server returned no error."),
    "E4": Clause("A permanent failure is a 4xx, and a 429 has Retry-After", False, "The server returned no error."),
    "X1": Clause("No header is forwarded, and no redirect is followed", False, _PROVIDER),
}
