"""The HTTP side: the app, its endpoints, who may call them, and the plumbing of bodies and streams."""
