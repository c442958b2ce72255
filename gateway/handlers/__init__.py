"""The two handlers, which execute a plan: `native_gigachat`, and `normalized_bridge` for every other provider."""
