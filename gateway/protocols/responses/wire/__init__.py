"""Every field that the supported clients and the pinned OpenAI SDK can send. Any other is refused."""
