"""Downloads a list. Its URL may hold a secret anywhere, so no message repeats more of it than the host."""

import asyncio
import ssl

import httpx

from oddflow.common.errors import OddflowError

LONGEST_SECONDS = 60.0  # for the whole download, however slowly its bytes drip
MOST_REDIRECTS = 5


def fetch(url: str, largest: int) -> bytes:
    """As it was sent, which may be in gzip."""
    try:
        return asyncio.run(asyncio.wait_for(_download(url, largest), LONGEST_SECONDS))
    except TimeoutError:
        raise OddflowError(f"the download took over {LONGEST_SECONDS:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ExceptionGroup) as error:
        raise OddflowError(_reason(error)) from None


async def _download(url: str, largest: int) -> bytes:
    named = httpx.URL(url)
    auth = (named.username, named.password) if named.userinfo else None
    headers = {"Accept-Encoding": "gzip", "User-Agent": "oddflow"}
    async with httpx.AsyncClient(auth=auth, headers=headers, timeout=None) as client:
        request = client.build_request("GET", named)
        for _ in range(MOST_REDIRECTS + 1):
            answer = await client.send(request, stream=True)
            if not answer.next_request:
                return await _body(answer, largest)
            request = answer.next_request
            is_upgrade = request.url.scheme == "https" and request.url.port == named.port
            if request.url.netloc != named.netloc or not (request.url.scheme == named.scheme or is_upgrade):
                raise OddflowError("it redirects to another server or to plain HTTP; name the final URL to use that")
    raise OddflowError("it redirects without end")


async def _body(answer: httpx.Response, largest: int) -> bytes:
    if answer.status_code != 200:
        raise OddflowError(f"the server answered {answer.status_code}")
    content = bytearray()
    async for chunk in answer.aiter_raw():
        content += chunk
        if len(content) > largest:
            raise OddflowError(f"it is larger than {largest // 10**6} MB")
    return bytes(content)


def _reason(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return "the server's certificate is not trusted; SSL_CERT_FILE names your own authority's"
    if isinstance(error, httpx.ConnectError):
        return "the server cannot be reached"
    return "the download broke off" if isinstance(error, httpx.TransportError) else "its URL is not valid"
