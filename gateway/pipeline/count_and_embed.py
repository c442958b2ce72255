"""Token counts and embeddings. They share the pipeline's selection and checks, and end in one plain call."""

from gateway.core import rules
from gateway.core.context import RequestContext
from gateway.core.delta import Usage
from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.profile import Feature
from gateway.core.turn import Turn, UnsupportedField
from gateway.pipeline.admission import build_plan
from gateway.pipeline.run import Pipeline
from gateway.providers.planning_state import PlanningState
from gateway.routing.rejected_parts import RejectionRecovery
from gateway.routing.table import RouteTable


async def count_tokens(
    pipeline: Pipeline, turn: Turn, context: RequestContext, *, unsupported_status: int = 400
) -> int:
    """`unsupported_status` is the HTTP status for a route that cannot count."""
    route, selection = pipeline.select(turn, context)
    await context.caller.admit_request(turn, context)
    if not selection.can(Feature.TOKEN_COUNT):
        message = "This route cannot count tokens, and the gateway never estimates them. Choose another model."
        raise GatewayError(ErrorCode.UNSUPPORTED_SEMANTIC, f"model: {message}", "model", status=unsupported_status)
    recovery = RejectionRecovery(route.rejected_parts, route.tool_history_formats, selection, context)
    while (plan := build_plan(recovery.without_rejected_parts(turn), selection)).pending_downloads:
        turn = await pipeline.download_and_convert_attachments(turn, plan, context)
    planning, provider = PlanningState(turn, selection), route.handler.provider
    request = provider.build_count_request(plan.upstream_request, planning)
    context.add_rules((*plan.rules, *planning.rules.values()))
    return provider.read_token_count(await route.handler.post(request, selection.model, context))


async def embed(
    pipeline: Pipeline,
    model: str | None,
    request: EmbeddingRequest,
    unsupported_fields: list[UnsupportedField],
    context: RequestContext,
) -> tuple[str, Embeddings]:
    """Returns the alias that the reply must name, and the embeddings."""
    alias = _choose_embeddings_alias(pipeline.routes, model)
    turn = Turn(model=alias, messages=[], unsupported_fields=unsupported_fields)
    route, selection = pipeline.select(turn, context)
    await context.caller.admit_request(turn, context, request)

    planning, provider = PlanningState(turn, selection), route.handler.provider
    planning.require_feature(Feature.EMBEDDINGS, "model")
    planning.ignore_or_refuse_unsupported_fields()
    if model and model != alias:
        planning.apply_rule(rules.MODEL_REPLACED)
    if (request.task_type or request.titles) and not provider.embeds_by_task:
        planning.apply_rule(rules.EMBEDDING_TASK, "taskType" if request.task_type else "title")
    upstream_request = provider.build_embedding_request(request, planning)
    context.add_rules(planning.rules.values())

    reply = await route.handler.post(upstream_request, selection.model, context)
    context.caller.record_embedded_inputs(request, context)
    embeddings = provider.read_embeddings(reply)
    if len(embeddings.vectors) != len(request.inputs):
        raise protocol_error("it does not have one vector for each input")
    context.usage = None if embeddings.tokens is None else Usage(embeddings.tokens, 0)
    return model or selection.alias, embeddings


def _choose_embeddings_alias(routes: RouteTable, model: str | None) -> str | None:
    """The built-in route has a default model. Without `pass_model`, it replaces every name that is not a preset's."""
    profiles = [route.profile for route in routes.all]
    built_in = next((profile for profile in profiles if profile.embeddings_model), None)
    prefixes = tuple(profile.model_prefix for profile in profiles if profile.model_prefix)
    if built_in is None or (model and (built_in.pass_model or model.startswith(prefixes))):
        return model
    return built_in.embeddings_model
