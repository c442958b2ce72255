"""The rules about what is stored or compacted."""

from tests.contract.rule_cases import Case

TURNS = [
    {"role": "user", "content": "oldest " * 400},
    {"role": "assistant", "content": "Noted."},
    {"role": "user", "content": "newest"},
]

CASES = {
    "history.truncated": Case(
        {"truncation": "auto", "input": TURNS}, lambda request: request.seen.text == "newest", site={"window": 300}
    ),
}
