"""`pyproject.toml` declares every library that the package imports, and caps those whose internals it uses."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness.samples import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(each.name): each for each in map(Requirement, PROJECT["dependencies"])}


def imported_modules():
    for file in (ROOT / "gateway").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_imported_library_is_declared():
    extras = (lines for name, lines in PROJECT["optional-dependencies"].items() if name not in ("dev", "stress"))
    declared = {*REQUIRED, *(canonicalize_name(Requirement(line).name) for lines in extras for line in lines)}
    # Only one of the last two exists in a given version of Python.
    known = {*sys.stdlib_module_names, "gateway", "compression", "backports"}
    providers = packages_distributions()
    modules = {name.partition(".")[0] for name in imported_modules()} - known
    assert len(modules) > 10
    assert {name for name in modules if declared.isdisjoint(map(canonicalize_name, providers.get(name, ())))} == set()


def test_libraries_whose_internals_are_used_have_a_cap():
    for name in ("httptools", "python-dotenv", "uvicorn"):
        assert "<" in {each.operator for each in REQUIRED[name].specifier}, name
