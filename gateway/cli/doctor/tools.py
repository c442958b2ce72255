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
    idempotency_key: str | None = None  # The argument that tells one change from another, if the tool makes any.

    def declaration(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


class ToolCall(Struct):
    id: str
    name: str
    arguments: str


def _taking(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


# Their schemas keep to the keywords that every provider takes, so no case turns on a rule.
_CITY = {"type": "string", "description": "The city's name"}
WEATHER = Tool(
    "get_weather",
    "Gives the weather in one city.",
    _taking(city=_CITY, unit={"type": "string", "enum": ["celsius", "fahrenheit"]}),
)
CLOCK = Tool("get_time", "Gives the local time in one city.", _taking(city=_CITY))
PAYMENT = Tool("pay_invoice", "Pays an invoice.", _taking(invoice={"type": "string", "enum": ["A-17"]}), "invoice")

_ALLOWED = {tool.name: tool for tool in (WEATHER, CLOCK, PAYMENT)}
_CHECKS = {"required": Check.MISSING_FIELD, "enum": Check.WRONG_ENUM}


def failed_check(call: ToolCall) -> Check | None:
    """The check that the call fails. It shares no code with the validator, which it is there to judge."""
    if call.name not in _ALLOWED:
        return Check.UNKNOWN_TOOL
    try:
        jsonschema.validate(json.loads(call.arguments), _ALLOWED[call.name].parameters)
    except (ValueError, RecursionError):
        return Check.INVALID_JSON
    except jsonschema.ValidationError as error:
        return _CHECKS.get(str(error.validator), Check.SCHEMA)
    return None


class Executor:
    """It changes nothing but its own `ledger`."""

    def __init__(self) -> None:
        self.ledger: list[str] = []

    def run(self, call: ToolCall) -> str:
        """For a call with no flaw."""
        tool = _ALLOWED[call.name]
        if tool.idempotency_key is None:
            return "It is noon, dry and 18 degrees."
        # Not by the call's id: a model that tries again makes a new call.
        key = json.loads(call.arguments)[tool.idempotency_key]
        if key not in self.ledger:
            self.ledger.append(key)
        return "Paid."
