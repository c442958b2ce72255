"""The requests that reach a model without a conversation: counting tokens, and embeddings.

They take the pipeline's steps in the same order, and end in one small call in place of a stream.
"""

import msgspec

from gateway.core import rules
from gateway.core.context import Context
from gateway.core.delta import Usage
from gateway.core.embeddings import Embed, Embeddings
from gateway.core.errors import broken_stream, unsupported
from gateway.core.plan import Outbound
from gateway.core.profile import Feature
from gateway.core.turn import Aside, Turn
from gateway.handlers.base import JSON
from gateway.pipeline.admission import admit
from gateway.pipeline.run import Pipeline
from gateway.providers.plan_builder import Draft
from gateway.routing.rejected_parts import Attempts
from gateway.routing.route import Route


async def count_tokens(pipeline: Pipeline, turn: Turn, context: Context) -> int:
    route, selection = pipeline.select(turn.model, context)
    if context.grant:
        await context.grant.admit(turn, context)
    draft, provider = Draft(turn, selection), route.handler.provider
    if not selection.can(Feature.TOKEN_COUNT):
        raise unsupported("model", "This route cannot count tokens, and the gateway never estimates them.")
    plan = admit(Attempts(route.refusals, selection, context.owner).prepare(turn), selection)
    if plan.fetches:
        raise unsupported(
            plan.fetches[0].path, "To be counted, an attachment must be data of a type that the route takes."
        )
    outbound = provider.count_request(plan.outbound, draft)
    context.rules = tuple({**{rule.id: rule for rule in plan.rules}, **draft.rules}.values())
    return provider.read_count(await _post(route, outbound, context))


async def embed(
    pipeline: Pipeline, model: str | None, wanted: Embed, asides: list[Aside], context: Context
) -> tuple[str, Embeddings]:
    """The alias to name in the reply, and the embeddings."""
    built_in = next((route.profile for route in pipeline.routes.all if route.profile.embeddings_model), None)
    alias = built_in.embeddings_model if built_in and not (model and built_in.pass_model) else model
    route, selection = pipeline.select(alias, context)
    draft, provider = Draft(Turn(model=alias, messages=[], asides=asides), selection), route.handler.provider
    if context.grant:
        await context.grant.admit(draft.turn, context)
    draft.require(Feature.EMBEDDINGS, "model")
    draft.settle_asides()
    if model and model != alias:
        draft.apply(rules.MODEL_REPLACED)
    outbound = provider.embedding_request(wanted, draft)
    context.rules = tuple(draft.rules.values())
    reply = await _post(route, outbound, context)
    if context.grant:
        context.grant.note_embedded(wanted, context)
    embeddings = provider.read_embeddings(reply)
    if len(embeddings.vectors) != len(wanted.inputs):
        raise broken_stream("it does not have one vector for each input")
    context.usage = None if embeddings.tokens is None else Usage(embeddings.tokens, 0)
    return model or selection.model.alias, embeddings


async def _post(route: Route, outbound: Outbound, context: Context) -> bytes:
    with context.brake:
        content = msgspec.json.encode(outbound.body)
        return await route.handler.call("POST", outbound.url, {**JSON, **outbound.headers}, content)
