"""`gateway doctor`: why a route does not work, and what it can really do."""
