"""`gateway contract`: tests any Responses server from outside. It imports no code that writes our replies."""
