"""The coding agents that `launch` starts and `setup` configures."""
