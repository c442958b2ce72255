"""The requests that reach a model without a conversation: counting tokens, and embeddings.

They take the pipeline's steps in the same order, and end in one small call in place of a stream.
"""

import msgspec

from gateway.core import rules
from gateway.core.context import RequestContext
from gateway.core.delta import Usage
from gateway.core.embeddings import EmbeddingRequest, Embeddings
from gateway.core.errors import protocol_error, unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature
from gateway.core.turn import Turn, UnsupportedField
from gateway.handlers.base import JSON
from gateway.pipeline.admission import build_plan
from gateway.pipeline.run import Pipeline
from gateway.providers.plan_builder import PlanBuilder
from gateway.routing.rejected_parts import Attempts
from gateway.routing.route import Route


async def count_tokens(pipeline: Pipeline, turn: Turn, context: RequestContext) -> int:
    route, selection = pipeline.select(turn.model, context)
    if context.caller:
        await context.caller.check_limits(turn, context)
    draft, provider = PlanBuilder(turn, selection), route.handler.provider
    if not selection.can(Feature.TOKEN_COUNT):
        raise unsupported("model", "This route cannot count tokens, and the gateway never estimates them.")
    plan = build_plan(Attempts(route.refusals, selection, context.owner).prepare(turn), selection)
    if plan.pending_downloads:
        raise unsupported(
            plan.pending_downloads[0].path, "To be counted, an attachment must be data of a type that the route takes."
        )
    outbound = provider.count_request(plan.upstream_request, draft)
    context.rules = tuple({**{rule.id: rule for rule in plan.rules}, **draft.rules}.values())
    return provider.read_count(await _post(route, outbound, context))


async def embed(
    pipeline: Pipeline,
    model: str | None,
    wanted: EmbeddingRequest,
    asides: list[UnsupportedField],
    context: RequestContext,
) -> tuple[str, Embeddings]:
    """The alias to name in the reply, and the embeddings."""
    built_in = next((route.profile for route in pipeline.routes.all if route.profile.embeddings_model), None)
    alias = built_in.embeddings_model if built_in and not (model and built_in.pass_model) else model
    route, selection = pipeline.select(alias, context)
    draft, provider = (
        PlanBuilder(Turn(model=alias, messages=[], unsupported_fields=asides), selection),
        route.handler.provider,
    )
    if context.caller:
        await context.caller.check_limits(draft.turn, context)
    draft.require(Feature.EMBEDDINGS, "model")
    draft.apply_unsupported()
    if model and model != alias:
        draft.apply(rules.MODEL_REPLACED)
    outbound = provider.embedding_request(wanted, draft)
    context.rules = tuple(draft.rules.values())
    reply = await _post(route, outbound, context)
    if context.caller:
        context.caller.note_embedded(wanted, context)
    embeddings = provider.read_embeddings(reply)
    if len(embeddings.vectors) != len(wanted.inputs):
        raise protocol_error("it does not have one vector for each input")
    context.usage = None if embeddings.tokens is None else Usage(embeddings.tokens, 0)
    return model or selection.model.alias, embeddings


async def _post(route: Route, outbound: UpstreamRequest, context: RequestContext) -> bytes:
    with context.cancel_scope:
        content = msgspec.json.encode(outbound.body)
        return await route.handler.call("POST", outbound.url, {**JSON, **outbound.headers}, content)
