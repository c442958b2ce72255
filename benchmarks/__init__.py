"""What a request costs in this gateway and in its peers, measured in one run: `python -m benchmarks --help`.

    load ── POST /v1/responses ──▶ subject ── the provider's dialect ──▶ provider

Each of the three is a process of its own, on loopback. The main figure is the subject's CPU time, because it holds up
on a busy machine. Even so, compare figures only within one run.
"""
