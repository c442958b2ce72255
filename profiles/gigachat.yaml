# yaml-language-server: $schema=../contracts/profiles.schema.json
# One GigaChat account: every model that it lists, and one alias of your own.
schema_version: gateway.profiles.v1
profiles:
  - profile_id: gigachat
    provider_kind: gigachat
    credential_env: GIGACHAT_CREDENTIALS  # A variable's name, never its value.
    scope: GIGACHAT_API_PERS
    model_inventory: dynamic
    models:
      - public_alias: coder
        upstream_model: GigaChat-2-Max
