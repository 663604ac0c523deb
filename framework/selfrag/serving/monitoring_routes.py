"""``/health`` and ``/metrics``."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from selfrag.serving import schemas
from selfrag.serving.guards import refusal
from selfrag.serving.health import Monitor
from selfrag.serving.service import Service


def monitoring_routes(service: Service) -> APIRouter:
    router, monitor = APIRouter(tags=["Monitoring"]), Monitor(service)

    @router.get("/health", response_model=schemas.Health, responses=schemas.refusals(503))
    async def health() -> schemas.Health | Response:
        """The index can be searched and the models work. A full queue is no fault."""
        if failing := await monitor.failing():
            note = f"Questions cannot be answered, because of {' and '.join(failing)}. See the server's log."
            return refusal(503, "unavailable", note, {"Retry-After": "5"})
        return schemas.Health(status="ok", under_way=service.under_way)

    @router.get("/metrics", response_class=PlainTextResponse, responses=schemas.refusals())
    async def metrics(request: Request) -> Response:
        """For Prometheus."""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(service.metrics.registry), headers={"Content-Type": media_type})

    return router
