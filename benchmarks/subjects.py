"""The servers that we measure. To add one, add an entry to `SUBJECTS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

OURS = "gateway"
BASELINE = "gpt2giga"

MODEL = "GigaChat-2-Max"
GEMINI_MODEL = "gemini-2.5-pro"
CLIENT_KEY = "sk-benchmark-client-key-0123456789abcdef"


@dataclass(frozen=True)
class Subject:
    """How to start a server. In `command`, `env` and `files`, these stand for what is known only at the start:

    $port      where it is to listen
    $provider  the provider's origin; `dialects.py` has the paths under it
    $ca        the certificate of the provider's CA, if it uses TLS
    $home      its scratch folder, which is also its working folder and holds `files`
    """

    name: str
    command: str
    requirement: str | None = None
    """A peer's pin. Without one, the command comes from a fresh install of the working tree."""
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    health: str = "/health"
    protocol: str = "responses"
    """What its clients speak."""
    workloads: tuple[str, ...] = ()
    """Only these. By default, all."""
    slow: bool = False
    """It gets one round of each workload, because five would take most of the run. No target depends on it."""

    @property
    def ours(self) -> bool:
        return self.requirement is None

    @property
    def is_variant(self) -> bool:
        """Whether it is another subject again, on another route or protocol."""
        return self.protocol != "responses" or (self.ours and self.name != OURS)

    def runs(self, workload: str) -> bool:
        return not self.workloads or workload in self.workloads


GIGACHAT = {
    "GIGACHAT_BASE_URL": "$provider/gigachat/v1",
    "GIGACHAT_AUTH_URL": "$provider/gigachat/oauth",
    "GIGACHAT_CREDENTIALS": "YmVuY2htYXJrOnNlY3JldA==",  # benchmark:secret
    "GIGACHAT_MODEL": MODEL,
    "GIGACHAT_MAX_CONNECTIONS": "1000",
    "GIGACHAT_CA_BUNDLE_FILE": "$ca",
}

LITELLM_CONFIG = f"""\
model_list:
  - model_name: {MODEL}
    litellm_params:
      model: gigachat/{MODEL}
      api_base: os.environ/GIGACHAT_API_BASE
      api_key: os.environ/GIGACHAT_CREDENTIALS
litellm_settings:
  telemetry: false
  drop_params: true  # or it refuses the parallel_tool_calls that Codex sends
general_settings:
  master_key: {CLIENT_KEY}
"""

COMMON = ("small", "burst", "agent", "paced")

GATEWAY = Subject(
    name=OURS,
    command="gateway serve --port $port",
    env={**GIGACHAT, "GATEWAY_API_KEY": CLIENT_KEY, "GATEWAY_DATA_DIR": "$home/data"},
)

GPT2GIGA = Subject(
    name=BASELINE,
    requirement="gpt2giga==0.3.0",
    command="gpt2giga",
    env={
        **GIGACHAT,
        "GPT2GIGA_HOST": "127.0.0.1",
        "GPT2GIGA_PORT": "$port",
        "GPT2GIGA_MODE": "PROD",
        "GPT2GIGA_API_KEY": CLIENT_KEY,
        "GPT2GIGA_LOG_LEVEL": "WARNING",
    },
)

PROFILES = """\
schema_version: gateway.profiles.v1
profiles:
  - profile_id: bridge
    provider_kind: {kind}
    base_url: $provider/{path}
    credential_env: PROVIDER_KEY
    allow_loopback: true
    models:
      - public_alias: {alias}
        upstream_model: {model}
"""


def _bridge(kind: str, path: str, model: str) -> Subject:
    return replace(
        GATEWAY,
        name=f"{OURS}-{kind}",
        workloads=COMMON,
        env={**GATEWAY.env, "GATEWAY_CONFIG": "$home/profiles.yaml", "PROVIDER_KEY": "secret"},
        files={"profiles.yaml": PROFILES.format(kind=kind, path=path, alias=MODEL, model=model)},
    )


SUBJECTS = {
    subject.name: subject
    for subject in (
        GATEWAY,
        GPT2GIGA,
        Subject(
            name="litellm",
            requirement="litellm[proxy]==1.108.22",
            command="litellm --config litellm.yaml --host 127.0.0.1 --port $port",
            env={
                **GIGACHAT,
                "GIGACHAT_API_BASE": GIGACHAT["GIGACHAT_BASE_URL"],
                # Left to itself, it fetches these from the internet.
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
                "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
                "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
                "LITELLM_LOCAL_BLOG_POSTS": "True",
                "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
            },
            files={"litellm.yaml": LITELLM_CONFIG},
            health="/health/liveliness",
            workloads=COMMON,
            slow=True,
        ),
        Subject(
            name="codex-relay",
            requirement="codex-relay==0.5.8",
            command="codex-relay --port $port --upstream $provider/openai/v1 --api-key secret",
            health="/v1/models",
            workloads=(*COMMON, "stored"),
        ),
        _bridge("anthropic", "anthropic", "claude-sonnet-4-6"),
        _bridge("gemini", "gemini", GEMINI_MODEL),
        _bridge("openai_compatible", "openai/v1", "qwen3-coder"),
        _bridge("openai_responses", "openai/v1", "gpt-5"),
        *(
            replace(GATEWAY, name=f"{OURS}-{protocol}-api", protocol=protocol, workloads=COMMON)
            for protocol in ("chat", "messages", "gemini")
        ),
        *(
            replace(GPT2GIGA, name=f"{BASELINE}-{protocol}-api", protocol=protocol, workloads=("agent",))
            for protocol in ("messages", "gemini")
        ),
    )
}
