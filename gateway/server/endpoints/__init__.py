"""One module for each group of paths, and the key scope that each group requires."""

from gateway.access.scopes import EVERY_KEY, OPERATOR_ONLY
from gateway.server.endpoint_table import Endpoint
from gateway.server.endpoints import (
    bridge,
    conversations,
    embeddings,
    files,
    generate,
    input_tokens,
    key,
    models,
    operations,
    responses,
    ui,
    websocket,
)

# They are tried in order, so the busiest come first.
ENDPOINTS = [
    *generate.ENDPOINTS,
    *input_tokens.PROTOCOL_ENDPOINTS,
    *(Endpoint(route, "responses") for route in (*input_tokens.ROUTES, *responses.ROUTES)),
    *(Endpoint(route, "responses") for route in websocket.ROUTES),
    *(Endpoint(route, "embeddings") for route in embeddings.ROUTES),
    *embeddings.GEMINI_ENDPOINTS,
    *(Endpoint(route, "conversations") for route in conversations.ROUTES),
    *(Endpoint(route, "files") for route in files.ROUTES),
    *models.PROTOCOL_ENDPOINTS,  # Before the default format, which accepts every request.
    *(Endpoint(route, EVERY_KEY) for route in (*models.ROUTES, *bridge.ROUTES)),  # No client starts without these.
    *(Endpoint(route, EVERY_KEY) for route in key.ROUTES),
    *(Endpoint(route, OPERATOR_ONLY) for route in (*operations.ROUTES, *ui.ROUTES)),
]
