"""What clients speak. A decoder makes a `Turn` of a body, and a writer makes events of deltas. Neither does I/O."""
