"""The package's judge as assertions. Our own replies must also match the types of OpenAI's SDK."""

import copy

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from gateway.cli.contract import judge
from gateway.cli.contract.findings import Findings
from gateway.core.errors import ErrorCode

_EVENT = TypeAdapter(ResponseStreamEvent)


def judge_response(response):
    findings = Findings()
    judge.judge_response(response, findings)
    assert not findings.violations
    Response.model_validate(_with_an_sdk_code(response))
    return response


def judge_stream(events):
    """Gives the final response."""
    findings = Findings()
    final = judge.judge_stream(events, findings)
    assert not findings.violations
    for event in events:
        if "response" in event:
            event = {**event, "response": _with_an_sdk_code(event["response"])}
        _EVENT.validate_python(event)
    return final


def _with_an_sdk_code(response):
    """The one departure from the SDK's types: a failed response carries a code from our own table."""
    if not response["error"]:
        return response
    assert response["error"]["code"] in list(ErrorCode)
    response = copy.deepcopy(response)
    response["error"]["code"] = "server_error"
    return response
