"""The steps of a request: select a model, build a plan, call the handler, and read the reply."""
