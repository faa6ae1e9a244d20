"""Who may ask: the token, the Host header and the origin of a write."""

import base64
import binascii
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddflow.console.web.listening import is_loopback

OPEN_PATHS = ("/healthz", "/readyz")
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
DOCS_POLICY = POLICY.replace("'self'", "'self' 'unsafe-inline'", 1)  # Swagger UI starts from an inline script
HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-cache"}
# Basic, so that a browser asks for it. Unlike a cookie, it is then sent to this port alone.
CHALLENGE = {"WWW-Authenticate": 'Basic realm="oddflow: the token is the password", charset="UTF-8"'}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, *, on_loopback: bool, proxy_name: str | None = None) -> None:
        self._app, self._token, self._on_loopback, self._proxy_name = app, token, on_loopback, proxy_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = DOCS_POLICY if scope["path"] == "/docs" else POLICY
                MutableHeaders(scope=message).update(HEADERS | {"Content-Security-Policy": policy})
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        name = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower()
        if self._on_loopback and not is_loopback(name) and name != self._proxy_name:
            return JSONResponse({"detail": "Foreign Host header. Behind a proxy, set `link` and a token."}, 403)
        if scope["method"] not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(headers):
            return JSONResponse({"detail": "A page from another site may not write here."}, 403)
        if self._token and scope["path"] not in OPEN_PATHS:
            token = self._token.encode()
            if not secrets.compare_digest(_presented(headers), token):
                detail = "Send the token as `Authorization: Bearer`, or in a browser as the password of any user name."
                return JSONResponse({"detail": detail}, 401, CHALLENGE)
        return None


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
