"""Who may ask: the token, the Host header and the origin of a write."""

import base64
import binascii
import re
import secrets
from collections.abc import Sequence

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from oddflow.console.web.listening import is_loopback

HEALTH_PATHS = ("/healthz", "/readyz")
# What anyone on the machine may read unless the user has set a token. None shows history or a host's details.
OPEN_READS = {
    *("/", "/static", "/docs", "/static-offline-docs", "/openapi.json"),
    *("/alerts", "/alerts/{id}", "/alerts/export", "/alerts/stream"),
    *("/suppressions", "/suppressions/{id}", "/kinds", "/status", "/metrics", "/traffic"),
}
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
DOCS_POLICY = POLICY.replace("'self'", "'self' 'unsafe-inline'", 1)  # Swagger UI starts from an inline script
HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
WANTS_PASSWORD = JSONResponse(
    {"detail": "Send the token as `Authorization: Bearer`, or in a browser as the password of any user name."},
    401,
    # Basic, so that a browser asks for it. Unlike a cookie, it is then sent to this port alone.
    {"WWW-Authenticate": 'Basic realm="oddflow: the token is the password", charset="UTF-8"'},
)
WANTS_SIGN_IN = JSONResponse(
    {
        "detail": "Sign in first: open the link that oddflow printed at its start, or that `oddflow link` prints. "
        "A program sends the state folder's `token` as `Authorization: Bearer`."
    },
    401,
    {"WWW-Authenticate": 'Bearer realm="oddflow"'},
)


class Guard:
    """`tokens` are all that it accepts. With `open_reads`, the routes in OPEN_READS need none."""

    def __init__(
        self,
        app: FastAPI,
        tokens: Sequence[str],
        *,
        open_reads: bool,
        on_loopback: bool,
        proxy_name: str | None,
        blocklist_token: str | None = None,
    ) -> None:
        self._blocklist_token = blocklist_token
        self._app, self._tokens = app, [token.encode() for token in tokens]
        self._open_reads, self._on_loopback, self._proxy_name = open_reads, on_loopback, proxy_name
        routes = iter_route_contexts(app.routes)
        self._reads = [route for route in routes if not route.methods or route.methods & {"GET", "HEAD"}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["path"] in HEALTH_PATHS or (self._open_reads and self._is_open_read(scope))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS | {"Cache-Control": "no-cache" if is_open else "no-store"})
                headers.setdefault("Content-Security-Policy", DOCS_POLICY if scope["path"] == "/docs" else POLICY)
            await send(message)

        await (self._refusal(scope, is_open) or self._app)(scope, receive, send_with_headers)

    def _is_open_read(self, scope: Scope) -> bool:
        if scope["method"] not in ("GET", "HEAD") or "host" in QueryParams(scope["query_string"]):
            return False
        route = next((each for each in self._reads if each.path_regex.match(scope["path"])), None)
        return route is not None and route.path in OPEN_READS

    def _refusal(self, scope: Scope, is_open: bool) -> Response | None:
        headers = Headers(scope=scope)
        name = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower()
        if self._on_loopback and not is_loopback(name) and name != self._proxy_name:
            return JSONResponse({"detail": "Foreign Host header. Behind a proxy, set `link` and a token."}, 403)
        if scope["method"] not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(headers):
            return JSONResponse({"detail": "A page from another site may not write here."}, 403)
        if is_open or any(secrets.compare_digest(_presented(headers), token) for token in self._tokens):
            return None
        if scope["path"] == "/blocklist":  # some firewalls send a password only once they are asked for one
            return None if self._is_firewalls(scope, headers) else WANTS_PASSWORD
        return WANTS_SIGN_IN if self._open_reads else WANTS_PASSWORD

    def _is_firewalls(self, scope: Scope, headers: Headers) -> bool:
        """Others can only be given a URL. No other token counts there, since URLs end up in logs."""
        shown = (_presented(headers), QueryParams(scope["query_string"]).get("token", "").encode())
        token = (self._blocklist_token or "").encode()
        return bool(token) and any(secrets.compare_digest(each, token) for each in shown)


def _is_cross_site(headers: Headers) -> bool:
    if "origin" not in headers:
        return headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    # A proxy may rewrite Host, and a browser's own word still holds then.
    same = headers["origin"].partition("://")[2].lower() == headers.get("host", "").lower()
    return headers.get("sec-fetch-site", "same-origin" if same else "cross-site") not in ("same-origin", "none")


def _presented(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except binascii.Error:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""
