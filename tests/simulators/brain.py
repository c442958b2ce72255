"""The answer to a request that nobody scripted: the least that obeys it."""

from .replies import Call, Code, Reply, Search
from .schemas import least
from .wire import dumps

# Only the markers that open and close a JPEG file.
_HOSTED_STEPS = {"search": Search(), "code": Code(), "image": b"\xff\xd8\xff\xd9"}


def obedient(seen):
    demanded = seen.forced
    if seen.tool_choice == "required" and not demanded:
        demanded = next(iter(seen.names + seen.hosted), None)
    for function in seen.functions:
        if function.name == demanded:
            return Reply(calls=[Call(function.name, least(function.schema) or {})])
    step = {demanded: _HOSTED_STEPS[demanded]} if demanded in _HOSTED_STEPS else {}
    return Reply("Hello" if seen.schema is None else dumps(least(seen.schema)), **step)
