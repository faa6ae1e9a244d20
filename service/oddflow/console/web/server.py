"""Runs the application on a thread, beside detection."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.hosts.places import Places, ProviderOf
from oddflow.console.store.database import Database
from oddflow.console.web.access import Guard
from oddflow.console.web.app import create_app
from oddflow.console.web.context import Context
from oddflow.console.web.credentials import lasting_token, new_secret
from oddflow.console.web.listening import is_loopback


@contextmanager
def serving(
    listener: socket.socket,
    settings: Settings,
    database: Database,
    health: Health,
    state: Path | None = None,
    provider_of: ProviderOf = lambda _: None,
) -> Iterator[str | None]:
    """Yields the key that signs a browser in, unless the user has set a token."""
    context, token = Context(database, health, state), settings.secret()
    context.history = settings.history_in(state)
    context.places = Places(settings.local_networks, settings.mmdb, provider_of)
    key = None if token else new_secret()
    lasting = lasting_token(settings.state) if key and settings.state else None
    # A proxy's name is accepted only with a token that guards everything, since the proxy lets other machines in.
    proxy = urlsplit(settings.link).hostname if token and settings.link else None
    tokens = [each for each in (token, key, lasting) if each]
    guard = Guard(
        create_app(context),
        tokens,
        open_reads=not token,
        on_loopback=is_loopback(settings.host),
        proxy_name=proxy,
        blocklist_token=settings.blocklist_token.get_secret_value() if settings.blocklist_token else None,
    )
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
        yield key
    finally:
        context.closing = server.should_exit = True
        thread.join(2)
        context.places.close()
