"""Maps a model name to a route, reloads the routes, and remembers what each provider has rejected."""
