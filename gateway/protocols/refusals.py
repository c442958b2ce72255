"""Error messages for request fields that several protocols refuse."""

NO_LOGPROBS = (
    "The gateway cannot return log probabilities. Remove this from the request, or call the provider directly."
)
