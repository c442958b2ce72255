"""The types that all other packages share. Nothing here does I/O or imports the rest of the gateway."""
