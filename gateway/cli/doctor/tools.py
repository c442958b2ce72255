"""The tools that the doctor offers, and the executor that runs them as a careful client would."""

import json
from typing import Any

import jsonschema
from msgspec import Struct

from gateway.pipeline.postprocess.validation.checks import Check

Json = dict[str, Any]


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: Json
    idempotency_key: str | None = None  # For a tool with side effects, the argument that identifies the operation.

    def declaration(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


class ToolCall(Struct):
    id: str
    name: str
    arguments: str


def _object_schema(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


# The schemas use only keywords that every provider accepts, so no result depends on a schema adjustment.
_CITY = {"type": "string", "description": "The city's name"}
WEATHER = Tool(
    "get_weather",
    "Gives the weather in one city.",
    _object_schema(city=_CITY, unit={"type": "string", "enum": ["celsius", "fahrenheit"]}),
)
CLOCK = Tool("get_time", "Gives the local time in one city.", _object_schema(city=_CITY))
PAYMENT = Tool(
    "pay_invoice", "Pays an invoice.", _object_schema(invoice={"type": "string", "enum": ["A-17"]}), "invoice"
)

_TOOLS_BY_NAME = {tool.name: tool for tool in (WEATHER, CLOCK, PAYMENT)}
_CHECK_BY_KEYWORD = {"required": Check.MISSING_FIELD, "enum": Check.WRONG_ENUM}


def find_failed_check(call: ToolCall) -> Check | None:
    """Return the check that the call fails, if any. This tests the validator, so it shares no code with it."""
    if call.name not in _TOOLS_BY_NAME:
        return Check.UNKNOWN_TOOL
    try:
        jsonschema.validate(json.loads(call.arguments), _TOOLS_BY_NAME[call.name].parameters)
    except (ValueError, RecursionError):
        return Check.INVALID_JSON
    except jsonschema.ValidationError as error:
        return _CHECK_BY_KEYWORD.get(str(error.validator), Check.SCHEMA)
    return None


class ToolSimulator:
    """Simulates the tools. Its only side effect is to add to `payments`."""

    def __init__(self) -> None:
        self.payments: list[str] = []

    def run(self, call: ToolCall) -> str:
        """Run a valid call and return its result."""
        tool = _TOOLS_BY_NAME[call.name]
        if tool.idempotency_key is None:
            return "It is noon, dry and 18 degrees."
        # The call id cannot find duplicates, because a model that retries makes a call with a new id.
        key = json.loads(call.arguments)[tool.idempotency_key]
        if key not in self.payments:
            self.payments.append(key)
        return "Paid."
