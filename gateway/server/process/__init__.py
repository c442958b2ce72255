"""The process of `gateway serve`: the listening socket, client connections, signals and workers."""
