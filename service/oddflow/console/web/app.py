"""The application: its routes, its page, and how errors are answered."""

import json
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from oddflow.common.errors import OddflowError
from oddflow.console.store.database import StoreError
from oddflow.console.web import alerts, blocks, flows, hosts, monitoring, names, packets, stream, suppressions, traffic
from oddflow.console.web.context import Context, problems

STATIC = Path(__file__).with_name("static")
LARGEST_BODY = 65_536  # bytes; ample for a verdict, a suppression or a block, the only things that are sent


def create_app(context: Context) -> FastAPI:
    app = FastAPIOffline(
        title="oddflow",
        version=version("oddflow"),
        description="Writes, history, host details and packets need `Authorization: Bearer TOKEN`.",
        redoc_url=None,
        max_body_size=LARGEST_BODY,
        responses=problems(400, 401, 403, 413, 503),
    )
    app.state.context = context
    for module in (stream, alerts, flows, packets, suppressions, blocks, traffic, hosts, names, monitoring):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.exception_handler(OddflowError)
    async def refused(_: Request, error: OddflowError) -> Response:
        return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StoreError) else 409)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        # Without the input, which FastAPI would echo, and which need not be valid JSON or UTF-8.
        detail = [
            {"loc": each["loc"], "msg": each["msg"].removeprefix("Value error, "), "type": each["type"]}
            for each in error.errors()
        ]
        return Response(json.dumps({"detail": detail}), 422, media_type="application/json")

    return app
