"""The rules about what is stored or compacted."""

from tests.contract.rule_cases import Case, lacks

CASES = {
    "store.ignored": Case({"store": True}, lacks("stor")),
    "truncation.ignored": Case({"truncation": "auto"}, lacks("truncation")),
    "context_management.ignored": Case({"context_management": [{"type": "compaction"}]}, lacks("compaction")),
}
