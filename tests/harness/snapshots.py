"""Snapshots: one readable file a case, in `snapshots/`, with all that differs between runs replaced."""

import json
import re

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from tests.harness.samples import ROOT

_RANDOM = re.compile(
    r"toolu_gw[\w-]+|call_gw1_[\w-]+|gw1_[\w-]+|\b[a-z]+_[0-9A-Za-z]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r'|(?<=id": ")[0-9A-Za-z]{8}(?=")|(?<=Signature": ")[^"]{60,}'
)
_OUTCOME = ("status", "error", "incomplete_details", "usage")


class InSnapshotsFolder(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT

    @classmethod
    def dirname(cls, *, test_location):
        return str(ROOT / "snapshots" / test_location.basename)


def steady(text):
    """Each made-up id becomes a number, so that the snapshot still shows which are the same."""
    numbers = {}
    return _RANDOM.sub(lambda found: f"<id {numbers.setdefault(found[0], len(numbers) + 1)}>", text)


def request_section(answer):
    """The client's request, so that a snapshot can be read alone."""
    request = answer.http.request
    body = json.dumps(json.loads(request.content), ensure_ascii=False, indent=1)
    return f"# Request {request.method} {request.url.raw_path.decode()}\n{body}\n\n"


def upstream_section(body):
    return f"# Upstream\n{json.dumps(body, ensure_ascii=False, indent=1)}\n\n"


def deltas_section(deltas):
    """For a test of a writer, which has no request."""
    return "# The model's output, as the writer gets it\n" + "".join(f"{delta!r}\n" for delta in deltas) + "\n# Reply\n"


def translation(answer, body):
    """The client's request, and the upstream body that it became."""
    return steady((request_section(answer) + upstream_section(body)).removesuffix("\n"))


def transcript(answer, body=None, next_turn=None):
    """The request, the upstream body and the events. `next_turn` is a later answer with its upstream body."""
    lines = [f"# Reply {answer.http.status_code} {' '.join(sorted(answer.rules))}".rstrip()]
    for event in answer.events or ():
        shown = {key: value for key, value in event.items() if key not in ("type", "sequence_number")}
        if response := shown.pop("response", None):
            shown = {key: response[key] for key in _OUTCOME if response[key]}
        lines.append(f"{event['sequence_number']} {event['type']} {json.dumps(shown, ensure_ascii=False)}")
    if not answer.events:
        lines.append(json.dumps(answer.http.json(), ensure_ascii=False))
    text = request_section(answer) + (upstream_section(body) if body else "") + "\n".join(lines) + "\n"
    if next_turn:
        text += "\n" + (request_section(next_turn[0]) + upstream_section(next_turn[1])).removesuffix("\n")
    return steady(text)
