"""Mutation testing. Each mutant is one small change in a copy of the tree, and some test must fail because of it."""

import ast
import importlib
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
QUICK_MUTANTS = 25
SECONDS = 300  # A mutant that runs longer has hung, which a test run would notice too.

_ADMISSION = ("pipeline/test_build_plan.py", "providers/test_tool_set.py")
TESTS = {
    "gateway/protocols/responses/order.py": ("protocols/responses/test_order.py",),
    "gateway/pipeline/admission.py": _ADMISSION,
    "gateway/providers/planning_state.py": _ADMISSION,
    "gateway/providers/normalize/tools.py": _ADMISSION[::-1],
    "gateway/core/errors.py": ("providers/test_error_mapping.py",),
    "gateway/providers/errors.py": ("providers/test_error_mapping.py",),
}

# Tests of behaviour, through HTTP and a simulator. They are slower, so they run only if the tests above all pass.
_REQUESTS = ("contract/test_admission.py", "contract/test_hosted_restrictions.py", "contract/test_rules.py")
_ERRORS = ("contract/test_gigachat_wire.py",)
BEHAVIOUR_TESTS = {
    "gateway/protocols/responses/order.py": ("conformance/test_sequences.py",),
    "gateway/pipeline/admission.py": (*_REQUESTS, "conformance/test_reply_checks.py"),
    "gateway/providers/planning_state.py": _REQUESTS,
    "gateway/providers/normalize/tools.py": _REQUESTS,
    "gateway/core/errors.py": _ERRORS,
    "gateway/providers/errors.py": _ERRORS,
}

# Mutants that no test could tell from the original: a part of the changed line, and why.
EQUIVALENT = {
    "postprocessors.insert( -1,": "The list has one postprocessor.",
    "len(stop) >= _MAX_STOPS": "Four stops, cut down to four, are the same four.",
    "/,": "A `*` in a signature became `/`, and every caller names those arguments anyway.",
    **dict.fromkeys(("status: int = 1,", "status: int = -1,"), "Every code gives its status."),
    **dict.fromkeys(("retry_after or 1)", "retry_after or -1)"), "Any value up to 1 gives a delay of 1."),
}

# Cosmic Ray would swap each operator for every other. Of those, the near misses are enough.
_SWAPS = "Add_Sub|Sub_Add|Mul_Div|Div_Mul|Eq_NotEq|NotEq_Eq|Is_IsNot|IsNot_Is|Lt_LtE|LtE_Lt|Gt_GtE|GtE_Gt|LtE_Gt|GtE_Lt"
_OPERATORS = re.compile(
    rf"core/(Replace(Binary|Comparison)Operator_({_SWAPS})|(?!Replace\w+Operator_|Variable).*|.*_Delete_.*)"
)
_SLOW_IMPORTS = (
    "aiohttp",
    "httpx",
    "openai.types.responses",
    "starlette.applications",
    "tenacity",
    "uvicorn",
    "PIL.Image",
)


class Mutant(NamedTuple):
    file: str
    source: str
    line: str


def run(options):
    mutants = [mutant for file in TESTS if options.wants(file) for mutant in _mutants(file, options)]
    for name in _SLOW_IMPORTS:
        importlib.import_module(name)
    verdicts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("gateway", "tests", "contracts", "profiles", "snapshots"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "node_modules"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        selected = {table[mutant.file] for mutant in mutants for table in (TESTS, BEHAVIOUR_TESTS)}
        if not all(_passes(copy, tests) for tests in selected):
            yield "the tests fail with no mutant"
            return
        for mutant in mutants:
            verdict = _verdict(copy, mutant)
            verdicts[mutant.file, verdict] += 1
            if verdict == "survived":
                yield f"{mutant.file}:{mutant.line}"
    for file in TESTS:
        print(f"{file:40}", *(f"{verdicts[file, each]:4} {each}" for each in ("killed", "equivalent", "survived")))


def _mutants(file, options):
    source = (ROOT / file).read_text()
    tree = get_ast(source)
    operators = [get_operator(name)() for name in sorted(operator_names()) if _OPERATORS.fullmatch(name)]
    changes = [
        (operator, occurrence)
        for operator in operators
        for occurrence, _ in enumerate(place for node in ast_nodes(tree) for place in operator.mutation_positions(node))
    ]
    if options.quick:
        changes = random.Random(options.seed).sample(changes, QUICK_MUTANTS // len(TESTS))
    sources = [mutate_code(source, *change) for change in changes]
    for changed in dict.fromkeys([*sources, *(() if options.quick else _with_one_statement_removed(source))]):
        pairs = enumerate(zip(source.split("\n"), changed.split("\n"), strict=False), 1)
        number, old, new = next((number, old, new) for number, (old, new) in pairs if old != new)
        yield Mutant(file, changed, f"{number}: {old.strip()}  ->  {new.strip()}")


def _with_one_statement_removed(source):
    """Cosmic Ray has no such operator, and a rule that is never applied is the likeliest fault here."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
            yield "\n".join([*lines[: node.lineno - 1], " " * node.col_offset + "pass", *lines[node.end_lineno :]])


def _verdict(copy, mutant):
    file = copy / mutant.file
    original = file.read_text()
    file.write_text(mutant.source)
    # Python identifies cached bytecode by the source's size and time in seconds, which two mutants may share.
    Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
    survived = _passes(copy, TESTS[mutant.file]) and _passes(copy, BEHAVIOUR_TESTS[mutant.file])
    file.write_text(original)
    Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
    if not survived:
        return "killed"
    return "equivalent" if any(part in mutant.line.partition("  ->  ")[2] for part in EQUIVALENT) else "survived"


def _passes(copy, tests):
    child = multiprocessing.get_context("fork").Process(target=_test, args=(copy, tests))
    child.start()
    child.join(SECONDS)
    child.kill()
    child.join()
    return child.exitcode == 0


def _test(copy, tests):
    os.chdir(copy)
    sys.path[0] = str(copy)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    flags = ["-x", "-p", "syrupy", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
    os._exit(pytest.main([*flags, *(f"tests/{test}" for test in tests)]))
