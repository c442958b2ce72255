"""What lies around the app in `gateway serve`: the listener, its connections, the signals and the workers."""
