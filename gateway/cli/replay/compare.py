"""Compares two runs of one request, without what differs on every run: random ids, times and heartbeats."""

import difflib
import re
from typing import Any

import msgspec

from gateway.cli.replay.envelopes import expand_envelopes_as_text
from gateway.diagnostics.capture.format import Body, Capture, Event, dump_json

_RANDOM_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])|(?<=-gw)[0-9a-f]{12}")
_EXPLAIN_HINT = re.compile(r" To see what the provider said, [^:]{1,80}: gateway explain req_\w+")
_TIME_FIELDS = frozenset({"created", "created_at", "completed_at", "createTime"})
_MAX_LINE = 200
_MAX_COMPARED_LINES = 2000  # From the first difference on. `difflib` takes quadratic time.


def diff_captures(recorded: Capture, today: Capture) -> list[str]:
    """The lines of a diff. There are none if the runs are the same."""
    before, after = _capture_as_lines(recorded), _capture_as_lines(today)
    if before == after:
        return []
    first = next((index for index, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), 0)
    part = slice(max(first - 8, 0), first + _MAX_COMPARED_LINES)
    old, new = before[part], after[part]
    lines = ["--- recorded", "+++ today"]
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(5):
        titles = [line for line in before[: part.start + group[0][2] + 1] if line.startswith("# ")]
        lines.append(f"@@ {titles[-1][2:]} @@")
        for action, old_start, old_end, new_start, new_end in group:
            removed, added = old[old_start:old_end], new[new_start:new_end]
            if action == "equal":
                lines += [f" {_shorten_to_difference(line, line)}" for line in removed]
            else:
                lines += [
                    f"-{_shorten_to_difference(line, added[at] if at < len(added) else '')}"
                    for at, line in enumerate(removed)
                ]
                lines += [
                    f"+{_shorten_to_difference(line, removed[at] if at < len(removed) else '')}"
                    for at, line in enumerate(added)
                ]
    return lines


def _shorten_to_difference(line: str, other: str) -> str:
    """A long line, such as a whole prompt, is shown from just before its first difference."""
    if len(line) <= _MAX_LINE:
        return line
    start = next((at for at, pair in enumerate(zip(line, other, strict=False)) if pair[0] != pair[1]), None)
    start = max((0 if line == other else min(len(line), len(other))) if start is None else start, 60) - 60
    return f"{'…' * bool(start)}{line[start : start + _MAX_LINE]}…"


def _capture_as_lines(capture: Capture) -> list[str]:
    sections: dict[str, Any] = {}
    for number, exchange in enumerate(capture.upstream, 1):
        request = exchange.request
        sections[f"upstream request {number}"] = [
            request.method,
            request.url,
            request.headers,
            _body_as_comparable(request.body),
        ]
    reply = capture.reply
    sections["reply to the client"] = _mask_timestamps(
        [reply.status, reply.headers, _body_as_comparable(reply.body), _without_heartbeats(reply.events or [])]
    )
    ids: dict[str, str] = {}
    lines = []
    for title, value in sections.items():
        text = expand_envelopes_as_text(_EXPLAIN_HINT.sub("", dump_json(value, indent=1).decode()))
        text = _RANDOM_ID.sub(lambda match: ids.setdefault(match[0], f"<id {len(ids) + 1}>"), text)
        lines += [f"# {title}", *text.split("\n")]
    return lines


def _body_as_comparable(body: Body | None) -> Any:
    return msgspec.to_builtins(body) if body is None or body.json is msgspec.UNSET else body.json


def _mask_timestamps(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: "<time>" if key in _TIME_FIELDS and child else _mask_timestamps(child) for key, child in value.items()
        }
    return [_mask_timestamps(child) for child in value] if isinstance(value, list) else value


def _without_heartbeats(events: list[Event]) -> list[Any]:
    kept: list[Any] = []
    in_progress = dropped = 0
    for event in events:
        data = event.data if isinstance(event.data, dict) else {}
        in_progress += data.get("type") == "response.in_progress"
        if data.get("type") == "ping" or (data.get("type") == "response.in_progress" and in_progress > 1):
            dropped += 1
        elif isinstance(number := data.get("sequence_number"), int):
            kept.append([event.event, {**data, "sequence_number": number - dropped}])
        else:
            kept.append([event.event, event.data])
    return kept
