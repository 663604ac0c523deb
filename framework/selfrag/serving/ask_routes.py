"""``/ask``, and what a client needs to know before it asks."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request

from selfrag.corpus.questions.history import parse_history
from selfrag.serving import schemas
from selfrag.serving.controls import preset_notes, strategy_note
from selfrag.serving.examples import ExampleFinder, Examples
from selfrag.serving.service import Asked, Served, Service
from selfrag.serving.sources import sources_of


def ask_routes(service: Service, serve: Callable[[Asked, Request], Awaitable[Served]]) -> APIRouter:
    router, finder = APIRouter(tags=["Answers"]), ExampleFinder(service)

    @router.post(
        "/ask",
        response_model=schemas.Answered,
        response_model_exclude_unset=True,
        responses=schemas.refusals(400, 422, 429, 503),
    )
    async def ask(body: schemas.Ask, request: Request) -> dict[str, Any]:
        """An answer with its citations and its whole trace."""
        weights = body.weights.model_dump(exclude_none=True)
        history = parse_history([turn.model_dump() for turn in body.history])
        served = await serve(Asked(body.question, body.filter, body.preset, body.strategy, weights, history), request)
        answer = served.decoded.answer
        return {
            "question": body.question,
            **answer.to_dict(),
            "sources": sources_of(answer, served.decoded.question),
            "doubtful": served.caveat.doubtful,
            "caveat": served.caveat.text,
            "model_calls": served.model_calls,
            "seconds": round(served.seconds, 4),
        }

    @router.get("/about", responses=schemas.refusals())
    async def about() -> schemas.About:
        """What the model is for, its limits, and the presets and strategies that can be asked for."""
        presets, domain, strategies = service.answerer.presets, service.run.task.domain, service.answerer.available()
        card, notes = domain.spec.card, preset_notes(presets)
        return schemas.About(
            id=service.run.manifest.id,
            title=card.title or domain.name,
            **card.model_dump(include={"summary", "intended_use", "limits", "language"}),
            default=presets.default,
            presets={name: presets[name].weights for name in notes},
            preset_notes=notes,
            strategy=service.strategy,
            strategies=strategies,
            strategy_notes={name: strategy_note(name, service.own_threshold(name)) for name in strategies},
            facts=bool(service.answerer.tools.decoder.facts),
            feedback=not service.run.manifest.export,
        )

    @router.get("/examples", responses=schemas.refusals())
    async def examples() -> Examples:
        """Questions that the model has answered with a citation and no doubt. The first call starts to try some."""
        return finder.so_far()

    return router
