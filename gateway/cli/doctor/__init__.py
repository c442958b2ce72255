"""`gateway doctor`: finds out why a route does not work, and tests what its models can do."""
