# yaml-language-server: $schema=../contracts/profiles.schema.json
# Every kind of provider. Remove those that you have no key for.
schema_version: gateway.profiles.v1
profiles:
  - profile_id: gigachat
    provider_kind: gigachat
    credential_env: GIGACHAT_CREDENTIALS
    models:
      - {public_alias: giga, upstream_model: GigaChat-2-Max}

  - profile_id: anthropic
    provider_kind: anthropic
    credential_env: ANTHROPIC_API_KEY
    models:
      - {public_alias: sonnet, upstream_model: claude-sonnet-4-6}

  - profile_id: google
    provider_kind: gemini
    credential_env: GEMINI_API_KEY
    models:
      - {public_alias: flash, upstream_model: gemini-3-flash-preview}

  - profile_id: openai
    provider_kind: openai_responses
    credential_env: OPENAI_API_KEY
    models:
      - {public_alias: gpt, upstream_model: gpt-5.4}

  - profile_id: deepseek
    provider_kind: openai_compatible
    dialect: deepseek
    credential_env: DEEPSEEK_API_KEY
    models:
      - {public_alias: deepseek, upstream_model: deepseek-flash}
