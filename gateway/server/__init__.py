"""The HTTP server: the app, its endpoints, authentication, request bodies and streamed replies."""
