"""The table of settings: one row for each environment variable. `docs/settings.md` is generated from it.

Read one with `Var.GATEWAY_PORT.read(environment)`. A project's `.env` may set a variable only if its row says so.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, Literal, TypeVar

from gateway.core.environment import Choice, Environment
from gateway.core.profile import ApiMode, Profile, ProviderKind

T = TypeVar("T", covariant=True)
Default = TypeVar("Default", covariant=True)


@dataclass(frozen=True, slots=True)
class ValueType(Generic[T]):
    description: str
    parse: Callable[[Environment, str], T]  # Called only for a variable that is set.


TEXT = ValueType("text", lambda environment, name: environment.text(name) or "")
PATH = ValueType("path", TEXT.parse)
URL = ValueType("URL", TEXT.parse)
FLAG = ValueType("`true`, `false`", lambda environment, name: bool(environment.flag(name)))
LIST = ValueType("list", Environment.strings)


def integer(minimum: int) -> ValueType[int]:
    return ValueType(
        f"integer ≥ {minimum}", lambda environment, name: environment.integer(name, minimum, minimum=minimum)
    )


def number(minimum: float) -> ValueType[float]:
    return ValueType(
        f"number ≥ {minimum:g}", lambda environment, name: environment.number(name, minimum, minimum=minimum)
    )


def choice(*choices: Choice) -> ValueType[Choice]:
    description = ", ".join(f"`{item}`" for item in choices)
    return ValueType(description, lambda environment, name: environment.choice(name, choices) or choices[0])


class InProject(StrEnum):
    """What `launch`, `setup` and `doctor` do with a variable in a `.env` that the user has not trusted."""

    ALLOWED = "yes"
    CREDENTIAL = "if you exported none"
    LISTENER = "no (listener)"  # It stops only `setup`. The other two do not use the configured listener.
    IGNORED = "no (ignored)"  # Other programs read it too, so it stops no command.
    REFUSED = "no"


ALLOWED, CREDENTIAL, LISTENER, IGNORED, REFUSED = InProject


@dataclass(eq=False)
class Variable(Generic[T, Default]):
    type: ValueType[T]
    default: Default
    help: str
    in_project: InProject = REFUSED
    secret: bool = False

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = name

    def read(self, environment: Environment) -> T | Default:
        return self.type.parse(environment, self.name) if self.is_set(environment) else self.default

    def is_set(self, environment: Environment) -> bool:
        return environment.text(self.name) is not None


# A profile file has the same defaults as the built-in route.
_PROFILE = Profile(id="", kind=ProviderKind.GIGACHAT, base_url="")
_ACCOUNT = _PROFILE.gigachat
_SCOPE = choice("GIGACHAT_API_PERS", "GIGACHAT_API_B2B", "GIGACHAT_API_CORP")
_OTLP_PROTOCOL = choice("http/protobuf", "grpc")
_OnLoss = Literal["adjust", "reject"]
_OnUnknown = Literal["attempt", "reject"]
_Content = Literal["null", "empty"]
_Role = Literal["tool", "function"]


class Var:
    # The listener.
    GATEWAY_HOST = Variable(TEXT, "127.0.0.1", "The address to listen on.", LISTENER)
    GATEWAY_PORT = Variable(integer(0), 8090, "The port to listen on. 0 picks a free one.", LISTENER)
    GATEWAY_WORKERS = Variable(integer(1), 1, "The number of worker processes.", LISTENER)
    GATEWAY_API_KEY = Variable(TEXT, None, "The operator's key, without spaces.", CREDENTIAL, secret=True)
    GATEWAY_ALLOW_NO_KEY = Variable(FLAG, False, "Serve everyone without a key, on any address.", LISTENER)
    GATEWAY_ALLOWED_HOSTS = Variable(LIST, (), "More `Host` names that a gateway without a key accepts.", LISTENER)
    GATEWAY_TLS_CERT_FILE = Variable(PATH, None, "A PEM certificate chain. It turns HTTPS on.", LISTENER)
    GATEWAY_TLS_KEY_FILE = Variable(PATH, None, "The certificate's key, if it is in another file.", LISTENER)
    GATEWAY_TLS_KEY_PASSWORD = Variable(TEXT, None, "The password of that key.", LISTENER, secret=True)
    GATEWAY_CORS_ORIGINS = Variable(LIST, (), "The origins whose web pages may call the gateway.", LISTENER)
    GATEWAY_CORS_METHODS = Variable(LIST, ("*",), "The methods that those pages may use.", LISTENER)
    GATEWAY_CORS_HEADERS = Variable(LIST, ("*",), "The headers that those pages may send.", LISTENER)
    GATEWAY_ROOT_PATH = Variable(TEXT, None, "The path prefix under which a proxy serves the gateway.", LISTENER)
    GATEWAY_ANY_PATH_PREFIX = Variable(FLAG, False, "Serve `/api/v1/models` as `/v1/models`, and so on.", LISTENER)
    # Kubernetes kills the process after 30 s. The rest of that time is for the last events and the usage log.
    GATEWAY_GRACE_SECONDS = Variable(number(0), 25.0, "How long requests may continue after SIGTERM.", LISTENER)
    GATEWAY_CLIENT_TIMEOUT_SECONDS = Variable(number(1), 60.0, "The timeout for a stalled client.", LISTENER)

    # Requests.
    GATEWAY_CONFIG = Variable(PATH, None, "A profile file. Without one, the built-in GigaChat route is used.")
    GATEWAY_PROVIDERS = Variable(LIST, (), "The presets to serve, each as `NAME` or `NAME=URL`. Like `--provider`.")
    GATEWAY_PROVIDER_MODELS = Variable(LIST, (), "Models to list, each as `NAME/model`. Like `--model`.")
    GATEWAY_CUSTOM_API_KEY = Variable(TEXT, None, "The key of the `custom` preset.", secret=True)
    GATEWAY_MAX_BODY_MB = Variable(integer(1), 128, "The largest body, WebSocket message or stored history.", ALLOWED)
    GATEWAY_HEARTBEAT_SECONDS = Variable(number(0.01), 15.0, "How often a silent stream sends an event.", ALLOWED)
    GATEWAY_IGNORED_FIELDS = Variable(LIST, (), "Unknown request fields to ignore instead of refusing.")
    GATEWAY_ON_LOSS = Variable[_OnLoss, _OnLoss](
        choice("adjust", "reject"), "adjust", "The default `on_loss` of every route.", ALLOWED
    )
    GATEWAY_ON_UNKNOWN = Variable[_OnUnknown, _OnUnknown](
        choice("attempt", "reject"), "attempt", "The default `on_unknown` of every route.", ALLOWED
    )
    GATEWAY_RECOVER_REPLIES = Variable(FLAG, True, "The default `recover_replies` of every route.", ALLOWED)
    GATEWAY_VALIDATE_TOOL_CALLS = Variable(FLAG, False, "The default `validate_tool_calls` of every route.", ALLOWED)

    # The store and the logs.
    GATEWAY_DATA_DIR = Variable(PATH, None, "The folder of the SQLite file. By default, in the user's data folder.")
    GATEWAY_DATABASE_URL = Variable(URL, None, "A PostgreSQL database, instead of SQLite.", secret=True)
    GATEWAY_DATABASE_TIMEOUT_SECONDS = Variable(number(0.1), 10.0, "How long a request waits for the database.")
    GATEWAY_RETENTION_DAYS = Variable(number(0), 30.0, "How long a new stored response is kept. 0 is no limit.")
    GATEWAY_DELETE_EXPIRED = Variable(FLAG, True, "Remove expired responses and usage rows from the database.")
    GATEWAY_LEASE_SECONDS = Variable(number(1), 10.0, "How long a process that died keeps its concurrency slots.")
    GATEWAY_USAGE_LOG = Variable(FLAG, True, "Write a usage row for each request. Budgets work without it.")
    GATEWAY_USAGE_RETENTION_DAYS = Variable(number(0), 90.0, "How long a new usage row is kept. 0 is no limit.")
    GATEWAY_USAGE_TOOL_CONTENT = Variable(FLAG, False, "Keep tool arguments and results in usage rows, masked.")
    GATEWAY_FAILURE_RETENTION_DAYS = Variable(number(0), 3.0, "How long `gateway explain` has a failure. 0 keeps none.")
    GATEWAY_CAPTURE = Variable(choice("off", "failures", "all"), "off", "Write whole requests and replies to files.")
    GATEWAY_CAPTURE_DIR = Variable(PATH, None, "The folder of those files. By default, `captures` in the data folder.")
    GATEWAY_CAPTURE_MAX_MB = Variable(number(0.01), 500.0, "The size of that folder. The oldest captures are deleted.")
    GATEWAY_LOG_LEVEL = Variable(choice("DEBUG", "INFO", "WARNING", "ERROR"), "INFO", "The log level.", ALLOWED)
    GATEWAY_LOG_FORMAT = Variable(choice("text", "json"), None, "By default, text on a terminal, else JSON.", ALLOWED)

    # The built-in GigaChat route.
    GIGACHAT_CREDENTIALS = Variable(TEXT, None, "The authorization key.", CREDENTIAL, secret=True)
    GIGACHAT_ACCESS_TOKEN = Variable(TEXT, None, "A token that you obtained yourself.", CREDENTIAL, secret=True)
    GIGACHAT_USER = Variable(TEXT, None, "A user name, for a host with `/token`.", CREDENTIAL)
    GIGACHAT_PASSWORD = Variable(TEXT, None, "That user's password.", CREDENTIAL, secret=True)
    GIGACHAT_SCOPE = Variable(_SCOPE, _ACCOUNT.scope, "The key's scope.", ALLOWED)
    GIGACHAT_BASE_URL = Variable(URL, None, "The API's address, if it is not the public one.")
    GIGACHAT_AUTH_URL = Variable(URL, _ACCOUNT.auth_url, "Where the key is exchanged for a token.")
    GIGACHAT_CA_BUNDLE_FILE = Variable(PATH, None, "The only root certificates to trust for GigaChat.")
    GATEWAY_BUNDLED_ROOT = Variable(FLAG, True, "Trust the bundled Russian root certificate for GigaChat's hosts.")
    GIGACHAT_VERIFY_SSL_CERTS = Variable(FLAG, True, "Verify GigaChat's certificate.")
    GIGACHAT_CERT_FILE = Variable(PATH, None, "A client certificate, which may be the only credential.")
    GIGACHAT_KEY_FILE = Variable(PATH, None, "The key of the client certificate.")
    GIGACHAT_KEY_FILE_PASSWORD = Variable(TEXT, None, "The password of that key.", secret=True)
    GIGACHAT_MODEL = Variable(TEXT, None, "The model for a request that names none.", ALLOWED)
    GIGACHAT_MAX_CONNECTIONS = Variable(integer(1), None, "Concurrency: 1 for a personal scope, else 10.", ALLOWED)
    GIGACHAT_TIMEOUT = Variable(number(0.01), _PROFILE.timeout, "Seconds of silence before a request fails.", ALLOWED)
    GIGACHAT_MAX_RETRIES = Variable(integer(0), _PROFILE.retries.times, "Retries of a failed request.", ALLOWED)
    GIGACHAT_RETRY_BACKOFF_FACTOR = Variable(
        number(0), _PROFILE.retries.backoff, "The first wait before a retry, in seconds.", ALLOWED
    )
    GIGACHAT_TOKEN_EXPIRY_BUFFER_MS = Variable(
        number(0), _ACCOUNT.renew_before * 1000, "How early a token is renewed.", ALLOWED
    )
    GIGACHAT_PROFANITY_CHECK = Variable(FLAG, None, "Sent to GigaChat as `profanity_check`.", ALLOWED)
    GIGACHAT_FLAGS = Variable(LIST, (), "Sent to GigaChat as `flags`.")
    GATEWAY_PASS_MODEL = Variable(FLAG, True, "If false, every model name means `GIGACHAT_MODEL`.", ALLOWED)
    GATEWAY_EMBEDDINGS_MODEL = Variable(TEXT, "EmbeddingsGigaR", "The default model of `/embeddings`.", ALLOWED)
    GATEWAY_DEFAULT_MAX_TOKENS = Variable(integer(0), None, "The output limit if the client sets none (8192).", ALLOWED)
    GATEWAY_DEFAULT_EFFORT = Variable(
        choice("low", "medium", "high"), None, "The reasoning effort when the client sets none.", ALLOWED
    )
    GATEWAY_DISABLE_REASONING = Variable(FLAG, False, "Never send a reasoning effort.", ALLOWED)
    GATEWAY_GIGACHAT_API_MODE = Variable[ApiMode, ApiMode](
        choice("v1", "v2"), _ACCOUNT.default_api_mode, "The API for a path without `/v1` or `/v2`.", ALLOWED
    )
    GATEWAY_GIGACHAT_CONTENT_BESIDE_CALL = Variable[_Content, None](
        choice("null", "empty"), None, "The content beside a past v1 call. If unset, both are tried.", ALLOWED
    )
    GATEWAY_GIGACHAT_REPLAY_STATE_ID = Variable(FLAG, _ACCOUNT.replay_state_id, "Resend GigaChat's state ids.", ALLOWED)
    GATEWAY_GIGACHAT_RESULT_ROLE = Variable[_Role, None](
        choice("tool", "function"), None, "The role of a tool result in v2. If unset, both are tried.", ALLOWED
    )

    # Standard variables. Libraries read most of them from the process's environment.
    HTTPS_PROXY = Variable(URL, None, "An HTTP proxy for https providers.")
    HTTP_PROXY = Variable(URL, None, "An HTTP proxy for http providers.")
    NO_PROXY = Variable(LIST, (), "Hosts that are reached without the proxy.", IGNORED)
    SSL_CERT_FILE = Variable(PATH, None, "The root certificates for a route without a CA file.", IGNORED)
    SSL_CERT_DIR = Variable(PATH, None, "The same, as a folder.", IGNORED)
    OTEL_SDK_DISABLED = Variable(FLAG, False, "Export no traces and no metrics.", IGNORED)
    OTEL_TRACES_EXPORTER = Variable(LIST, (), "`otlp`, `console` or `none`. An endpoint implies `otlp`.", IGNORED)
    OTEL_METRICS_EXPORTER = Variable(LIST, (), "The same, for metrics.", IGNORED)
    OTEL_EXPORTER_OTLP_ENDPOINT = Variable(URL, None, "The collector's address.", IGNORED)
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT = Variable(URL, None, "The same, for traces only.", IGNORED)
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT = Variable(URL, None, "The same, for metrics only.", IGNORED)
    OTEL_EXPORTER_OTLP_PROTOCOL = Variable(_OTLP_PROTOCOL, "http/protobuf", "The collector's protocol.", IGNORED)
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL = Variable(_OTLP_PROTOCOL, None, "The same, for traces only.", IGNORED)
    OTEL_EXPORTER_OTLP_METRICS_PROTOCOL = Variable(_OTLP_PROTOCOL, None, "The same, for metrics only.", IGNORED)
    OTEL_EXPORTER_OTLP_HEADERS = Variable(TEXT, None, "Headers for the collector.", IGNORED, secret=True)
    OTEL_EXPORTER_OTLP_TRACES_HEADERS = Variable(TEXT, None, "The same, for traces only.", IGNORED, secret=True)
    OTEL_EXPORTER_OTLP_METRICS_HEADERS = Variable(TEXT, None, "The same, for metrics only.", IGNORED, secret=True)


VARIABLES: dict[str, Variable[object, object]] = {
    name: row for name, row in vars(Var).items() if isinstance(row, Variable)
}
SECRET_NAMES = frozenset(name for name, row in VARIABLES.items() if row.secret)
