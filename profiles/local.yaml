# yaml-language-server: $schema=../contracts/profiles.schema.json
# A model on this machine, behind llama.cpp's server. It needs no key.
schema_version: gateway.profiles.v1
profiles:
  - profile_id: local
    provider_kind: openai_compatible
    dialect: llamacpp
    base_url: http://127.0.0.1:8080/v1
    allow_loopback: true
    models:
      - public_alias: local/qwen
        upstream_model: qwen3-coder
        context_window: 65536  # What the server was started with.
