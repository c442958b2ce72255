"""The contract as data. `clauses.yaml` is its text; `python -m contracts` writes the other files from the code."""
