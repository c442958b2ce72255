"""Writes the files of `contracts/` and the tables in the docs. With `--check`, fails if one is out of date."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import yaml

from contracts import manual, traceability
from contracts.markdown import table
from contracts.marks import Marks, collect_marks
from contracts.tables import all_rules, capability_rows
from gateway.config.profile_file.schema import ProfileFile
from gateway.core.errors import ErrorCode
from gateway.core.profile import Feature, Support
from gateway.core.rules import Rule
from gateway.core.variables import VARIABLES
from gateway.protocols.gemini import order as gemini_order
from gateway.protocols.messages import order as messages_order
from gateway.protocols.responses import order

ROOT = Path(__file__).parents[1]
CLAUSES = yaml.safe_load((ROOT / "contracts/clauses.yaml").read_text(encoding="utf-8"))
PITFALLS = yaml.safe_load((ROOT / "contracts/pitfalls.yaml").read_text(encoding="utf-8"))

_SIGNS = {Support.SUPPORTED: "yes", Support.UNSUPPORTED: "–", Support.UNKNOWN: "?"}
_HOSTED = list(Feature)[list(Feature).index(Feature.WEB_SEARCH) :]


def data_files(marks: Marks) -> dict[str, object]:
    profile_schema = msgspec.json.schema(ProfileFile)
    section = profile_schema["$defs"]["ProfileSection"]
    section["anyOf"] = [{"required": section.pop("required")}, {"required": ["preset"]}]
    profile_schema["$defs"]["ProfileFile"]["patternProperties"] = {"^x-": {}}
    return {
        "tests.json": {
            "clauses": {clause: sorted(marks.clauses[clause]) for clause in CLAUSES},
            "pitfalls": {number: sorted(marks.pitfalls[number]) for number in PITFALLS},
        },
        "errors.json": {code: {"status": code.status, "type": code.type, "when": code.when} for code in ErrorCode},
        "rules.json": {
            rule.id: {"effect": rule.effect, "reason": rule.reason, "test": _test_of(rule)}
            for rule in all_rules().values()
        },
        "event_order.json": {
            "response": order.RESPONSE,
            "items": order.ITEMS,
            "messages": messages_order.STATES,
            "gemini": gemini_order.STREAM,
        },
        "capabilities.json": {
            row.id: {
                "test": f"tests/conformance/test_capabilities.py::test_cell[{row.id}-<feature>]",
                **{
                    support: " ".join(f for f in Feature if row.selection.capabilities[f] is support)
                    for support in Support
                },
            }
            for row in capability_rows()
        },
        "profiles.schema.json": {"$schema": "https://json-schema.org/draft/2020-12/schema", **profile_schema},
    }


def doc_tables() -> dict[str, str]:
    def capabilities(features: list[Feature]) -> str:
        rows = (
            (
                " ".join(filter(None, (row.kind, row.variant))),
                row.model,
                *(_SIGNS[row.selection.capabilities[f]] for f in features),
            )
            for row in capability_rows()
        )
        return table(("Route", "Model", *features), rows)

    clauses = ((f"[{name}](../contracts/README.md#{name.lower()})", promise) for name, promise in CLAUSES.items())
    rules = ((f"`{rule.id}`", rule.effect, rule.reason) for rule in all_rules().values())
    return {
        "clauses": table(("Clause", "Promise"), clauses),
        "errors": table(("Code", "HTTP", "When"), ((f"`{code}`", code.status, code.when) for code in ErrorCode)),
        "rules": table(("Rule", "Effect", "Reason"), rules),
        "settings": table(("Variable", "Type", "Default", "Project's `.env`", "Meaning"), _setting_rows()),
        "core capabilities": capabilities([feature for feature in Feature if feature not in _HOSTED]),
        "hosted capabilities": capabilities(_HOSTED),
        **manual.blocks(),
    }


def _setting_rows() -> Iterator[tuple[str, ...]]:
    for name, row in VARIABLES.items():
        match row.default:
            case None | ():
                default = ""
            case bool():
                default = f"`{row.default}`".lower()
            case float():
                default = f"`{row.default:g}`"
            case tuple():
                default = f"`{','.join(row.default)}`"
            case _:
                default = f"`{row.default}`"
        yield f"`{name}`", "secret" if row.secret else row.type.description, default, row.in_project, row.help


def wanted_files(marks: Marks) -> Iterator[tuple[Path, str]]:
    for name, data in data_files(marks).items():
        yield ROOT / "contracts" / name, json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    yield ROOT / "contracts/README.md", traceability.page(CLAUSES, marks)
    tables = doc_tables()
    block = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in sorted((ROOT / "docs").rglob("*.md")):
        yield page, block.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text(encoding="utf-8"))


def gaps(marks: Marks) -> Iterator[str]:
    yield from traceability.decision_gaps(CLAUSES)
    with_a_clause = set().union(*marks.clauses.values())
    yield from (f"{test} has a snapshot, but names no clause." for test in marks.snapshots.keys() - with_a_clause)
    for kind, listed, marked in (("clause", CLAUSES, marks.clauses), ("pitfall", PITFALLS, marks.pitfalls)):
        yield from (f"The {kind} {key} has no test." for key in listed if not marked[key])
        yield from (f"A test names the {kind} {key}, which does not exist." for key in marked if key not in listed)
    yield from (
        f"The rule {rule.id} has no test." for rule in all_rules().values() if _test_of(rule) not in marks.tests
    )


def _test_of(rule: Rule) -> str:
    return f"tests/contract/test_rules.py::test_rule_applies[{rule.id}]"


def main(check: bool) -> int:
    marks = collect_marks()
    faults = list(gaps(marks))
    for file, text in wanted_files(marks):
        if not file.exists() or file.read_text(encoding="utf-8") != text:
            if check:
                faults.append(f"{file.relative_to(ROOT)} is out of date. Run `make contracts`.")
            else:
                file.write_text(text, encoding="utf-8")
    print("\n".join(faults) or f"{len(CLAUSES)} clauses and {len(all_rules())} rules have their tests.")
    return bool(faults)


sys.exit(main(check="--check" in sys.argv))
