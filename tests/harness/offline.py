"""Admission, readers and writers with no socket: they do no I/O, so a test need not either."""

import json

import msgspec

from contracts import tables
from gateway.core.delta import Failure, Finish
from gateway.pipeline.admission import build_plan
from gateway.protocols.responses.decode import decode
from tests.harness.gateway import Answer, events_of
from tests.harness.judge import judge_stream


def selection_for(kind, model, *, api_mode=None, dialect=None):
    return tables.selection_for(kind, model, api_mode or dialect)


def decoded(body):
    return decode(json.dumps({"model": "gw-model", "input": "Hi", **body}).encode(), frozenset())


def plan_for(selection, **body):
    return build_plan(decoded(body).turn, selection)


def upstream_body(plan):
    return json.loads(
        msgspec.json.encode(plan.upstream_request.body, enc_hook=lambda upload: f"file of {upload.data.hex()}")
    )


def replay(selection, chunks, content_type="text/event-stream", **body):
    """The judged answer to a request, if the provider's body came in these chunks."""
    request = decoded(body)
    plan, writer = build_plan(request.turn, selection), request.writer("gw-model")
    plan.reader.begin(content_type)
    stream = writer.encode_sse(writer.start())
    for chunk in (*chunks, None):
        deltas = plan.reader.end() if chunk is None else plan.reader.feed(chunk)
        for postprocess in plan.postprocessors:
            deltas = postprocess(deltas)
        stream += writer.encode_sse(writer.write(deltas))
        if deltas and isinstance(deltas[-1], Finish | Failure):
            break
    events = events_of(stream)
    return Answer(None, judge_stream(events), events)


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]
