"""What OpenAI's two APIs have in common, and so do the servers that imitate either."""
