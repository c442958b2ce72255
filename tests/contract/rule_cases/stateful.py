"""The rules about what is stored or compacted."""

from gateway.core.envelope import encode_summary_as_envelope
from tests.contract.rule_cases import Case

TURNS = [
    {"role": "user", "content": "oldest " * 400},
    {"role": "assistant", "content": "Noted."},
    {"role": "user", "content": "newest"},
]

CASES = {
    "history.superseded": Case(
        {
            "input": [
                {"role": "user", "content": "x9"},
                {"type": "compaction", "encrypted_content": encode_summary_as_envelope("So far")},
            ],
            "context_management": [{"type": "compaction"}],
        },
        lambda request: "So far" in request.seen.text and "x9" not in request.seen.text,
    ),
    "history.truncated": Case(
        {"truncation": "auto", "input": TURNS}, lambda request: request.seen.text == "newest", site={"window": 300}
    ),
}
