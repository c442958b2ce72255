"""OpenAI's Chat Completions API, as clients speak it to us."""
