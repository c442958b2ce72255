"""Runs one kind of stress test. Exits with status 1 if it finds a problem."""

import argparse
import importlib
import signal
import sys

KINDS = ("fuzz", "limits", "hostile", "growth", "mutate", "soak")


def main():
    parser = argparse.ArgumentParser(prog="python -m stress", description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("only", nargs="*", help="run only the parts whose names contain one of these words")
    parser.add_argument("--quick", action="store_true", help="run a short version that does not check timing")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, help="duration of the soak test, or of each fuzzer")
    options = parser.parse_intermixed_args()
    options.wants = lambda name: not options.only or any(word in name for word in options.only)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no gateway is left running.
    findings = list(importlib.import_module(f"stress.{options.kind}").run(options))
    for finding in findings:
        print(f"FOUND {finding}")
    print(f"{options.kind}: {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
