"""Profile files: `schema` defines the keys, `document` parses and validates a file, and `load` builds the profiles."""
