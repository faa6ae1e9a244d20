"""Runs the application on a thread, beside detection."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn

from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.store.database import Database
from oddflow.console.web.access import Guard
from oddflow.console.web.app import create_app
from oddflow.console.web.context import Context
from oddflow.console.web.listening import is_loopback


@contextmanager
def serving(listener: socket.socket, settings: Settings, database: Database, health: Health) -> Iterator[None]:
    context, token = Context(database, health), settings.secret()
    # A proxy's name is accepted only with a token, since the proxy lets other machines in.
    proxy = urlsplit(settings.link).hostname if token and settings.link else None
    guard = Guard(create_app(context), token, on_loopback=is_loopback(settings.host), proxy_name=proxy)
    config = uvicorn.Config(
        guard,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="oddflow-web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        context.closing = server.should_exit = True
        thread.join(2)
