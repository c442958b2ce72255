"""The two handlers, which carry a plan out: `native_gigachat`, and `normalized_bridge` for every other provider."""
