"""Code shared by the providers for OpenAI's Chat Completions and Responses APIs, and for compatible servers."""
