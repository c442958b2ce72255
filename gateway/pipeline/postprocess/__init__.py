"""Postprocessors that check or change a reply's deltas before the client gets them."""
