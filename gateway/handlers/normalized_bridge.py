"""`normalized_bridge`: the handler of every provider that needs only an API key, an encoder and a reader."""

from gateway.core.environment import Environment
from gateway.core.selection import HandlerKind
from gateway.handlers.auth.api_key import ApiKeyAuth
from gateway.handlers.base import Handler


class NormalizedBridge(Handler):
    kind = HandlerKind.NORMALIZED_BRIDGE

    def _create_auth(self, environment: Environment) -> ApiKeyAuth:
        header, prefix = self.profile.key_header or (self.provider.key_header, self.provider.key_prefix)
        return ApiKeyAuth(self.profile, environment, header, prefix)
