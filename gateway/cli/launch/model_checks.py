"""Checks, before an agent starts, that its model exists and can do an agent's work."""

import difflib
import math
from collections.abc import Callable, Sequence

from gateway.cli.project_env import notify
from gateway.coding_agents.base import CodingAgent
from gateway.coding_agents.models import ServedModel
from gateway.core.errors import ConfigError, ErrorCode, GatewayError
from gateway.core.profile import Feature
from gateway.providers.openai_chat import llamacpp
from gateway.routing.route import Route
from gateway.routing.table import RouteTable

_WINDOW_FIXES = {
    "ollama": "Start Ollama with a larger window, such as: OLLAMA_CONTEXT_LENGTH={window} ollama serve",
    "llamacpp": "Start llama-server with a larger window, such as: --ctx-size {window} --parallel 1",
    "lmstudio": "Load the model with a larger window, such as: lms load MODEL --context-length {window}",
    "vllm": "Start vLLM with a larger window, such as: --max-model-len {window}",
}


async def check_provider_servers(routes: RouteTable, requested: str | None, on_error: Callable[[str], None]) -> None:
    """Asks the server of the requested model for its list. With no such model, it asks each preset's server."""
    for route in routes.all:
        inventory, prefix = route.inventory, route.profile.model_prefix
        is_chosen = requested in inventory.declared or (prefix and (requested or prefix).startswith(prefix))
        if is_chosen and inventory.needs_list and (prefix or inventory.is_local):
            try:
                problem = await _fetch_models_and_describe_problem(route, requested)
            finally:
                await route.handler.close()
            if problem:
                on_error(problem)


async def _fetch_models_and_describe_problem(route: Route, requested: str | None) -> str | None:
    profile = route.profile
    try:
        await route.inventory.refresh()
    except GatewayError as error:
        message = f"{profile.id} ({profile.base_url}): {error.message}"
        if error.code is ErrorCode.CREDENTIAL_UNAVAILABLE:
            return message
        if error.provider_status is not None:
            notify(message)  # The server is there, and may only lack a model list.
            return None
        if route.inventory.is_local and profile.preset:
            message += f" Start the server, or give its URL with --provider {profile.preset}=URL."
        return message
    return _describe_model_name_problem(route, requested) if requested and profile.dynamic else None


def _describe_model_name_problem(route: Route, alias: str) -> str | None:
    profile, listed = route.profile, route.inventory.listed or {}
    name = route.inventory.model(alias).upstream
    # Anthropic lists some models only under a name that ends with a date.
    if name in listed or any(each.startswith(f"{name}-20") for each in listed):
        return None
    closest = difflib.get_close_matches(name, listed, 5, cutoff=0)
    message = f"{profile.id} does not list the model {name}."
    if closest:
        message += f" The closest names are: {', '.join(profile.model_prefix + each for each in closest)}."
    if profile.dialect == "ollama":
        message += f" To download it, run: ollama pull {name}"
    if route.inventory.is_local:
        return message
    notify(message)  # A hosted provider may accept names that it does not list.
    return None


def check_model_suits_agent(agent: CodingAgent, alias: str, models: Sequence[ServedModel], routes: RouteTable) -> None:
    model = next(each for each in models if each.id == alias)
    dialect = "" if alias in routes.pools else routes.resolve(alias)[0].profile.dialect or ""
    if model.context_window < agent.min_window:
        fix = _WINDOW_FIXES.get(dialect, "Choose another model, or give the server a larger window.")
        suggested = 32_768 * math.ceil(agent.min_window / 32_768)
        raise ConfigError(
            f"{alias} has a context window of {model.context_window} tokens, and {agent.program} needs at least "
            f"{agent.min_window}. {fix.format(window=suggested)}"
        )
    if not model.can(Feature.FUNCTIONS):
        fix = llamacpp.TOOLS_FIX if dialect == "llamacpp" else "Choose another model."
        raise ConfigError(f"{alias} cannot call tools, which {agent.program} needs. {fix}")
