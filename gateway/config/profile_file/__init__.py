"""Profile files: `schema` says what one may hold, `source` reads it with its lines, and `load` makes the profiles."""
