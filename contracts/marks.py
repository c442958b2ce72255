"""Which tests name which clause, and which kind of fault."""

import contextlib
import io
from collections import defaultdict

import pytest


class Marks:
    def __init__(self) -> None:
        self.clauses: dict[str, set[str]] = defaultdict(set)
        self.pitfalls: dict[int, set[str]] = defaultdict(set)
        self.tests: set[str] = set()
        self.snapshots: dict[str, set[str]] = defaultdict(set)  # The snapshot files of each test.

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            self.tests.add(item.nodeid)
            snapshot = f"snapshots/{item.path.stem}/{item.name}.txt"
            if "snapshot" in getattr(item, "fixturenames", ()) and (item.config.rootpath / snapshot).exists():
                self.snapshots[item.nodeid.partition("[")[0]].add(snapshot)
            for name, found in (("clause", self.clauses), ("pitfall", self.pitfalls)):
                for mark in item.iter_markers(name):
                    for key in mark.args:
                        found[key].add(item.nodeid.partition("[")[0])


def collect_marks() -> Marks:
    marks, printed = Marks(), io.StringIO()
    with contextlib.redirect_stdout(printed):
        status = pytest.main(["--collect-only", "-qq", "-p", "no:cacheprovider"], plugins=[marks])
    if status != 0:
        raise SystemExit(f"{printed.getvalue()}The tests could not be collected.")
    return marks
