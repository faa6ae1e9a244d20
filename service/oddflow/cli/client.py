"""How the terminal reaches stored alerts: always through the API, that of a running oddflow or its own."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr

from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings
from oddflow.console.web.credentials import keys_in, new_secret, own_keys
from oddflow.console.web.listening import url_of
from oddflow.wiring import default_state, provider_of

ABOUT_THE_DATA = ("history_folder", "local_networks", "mmdb")  # the settings that a command's own server needs


class Api:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        with self.open(method, path, body, **query) as answer:
            return answer.json() if answer.read() else None

    @contextmanager
    def open(self, method: str, path: str, body: object = None, **query: Any) -> Iterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value is not None}
        with self._client.stream(method, path, json=body, params=given) as answer:
            if not answer.is_success:
                raise OddflowError(_reason(answer))
            yield answer


def _reason(answer: httpx.Response) -> str:
    if answer.status_code == 401:
        return "the server wants its token: give it with --token-file or ODDFLOW_TOKEN, or give the server's --state"
    answer.read()
    if answer.headers.get("content-type") != "application/json":
        return f"the server answered {answer.status_code} {answer.reason_phrase}"
    detail = answer.json().get("detail")
    if not isinstance(detail, list):
        return str(detail)
    names = [part.replace("_", "-") for part in detail[0]["loc"][1:2]]
    return "".join(f"--{name}: " for name in names) + str(detail[0]["msg"])


@contextmanager
def connect(settings: Settings, url: str | None) -> Iterator[Api]:
    """To --url, or else --state, or else the server on this machine, or else the state folder of `oddflow watch`."""
    if settings.state and not url:
        with _over_folder(settings.state, settings) as client:
            yield Api(client)
        return
    address, token = url or url_of(settings.host, settings.port), settings.secret()
    if not token:
        address, token = _with_key(address, settings)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # A proxy from the environment is for --url alone: it must not be handed a local server's token.
        with httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=bool(url)) as client:
            if url or _answers(client) or not (state := _own_state()):
                yield Api(client)
                return
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OddflowError(f"no oddflow answers at {address} ({error}); give its --url, or a --state folder") from None
    with _over_folder(state, settings) as client:
        yield Api(client)


def running_keys(settings: Settings) -> dict[str, str]:
    """Of the server on --state, or else of all this user's."""
    folders = [settings.state] if settings.state else [own_keys(), _own_state()]
    return {url: key for folder in folders if folder for url, key in keys_in(folder).items()}


def _own_state() -> Path | None:
    """The default folder, if there is one that this user can reach."""
    try:
        return state if (state := default_state()).exists() else None
    except (OddflowError, PermissionError):
        return None


def _with_key(address: str, settings: Settings) -> tuple[str, str | None]:
    """A key goes only to the very address that its server holds: `localhost` may also be another user's ::1."""
    keys = running_keys(settings)
    for host in ("127.0.0.1", "[::1]"):
        if (exact := address.rstrip("/").replace("//localhost:", f"//{host}:")) in keys:
            return exact, keys[exact]
    return address, None


def _answers(client: httpx.Client) -> bool:
    try:
        return client.get("/healthz").is_success
    except httpx.ConnectError:
        return False


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="oddflow-")
    except OSError:  # a full disk
        return tempfile.TemporaryDirectory(prefix="oddflow-", dir="/dev/shm")


@contextmanager
def _over_folder(state: Path, settings: Settings) -> Iterator[httpx.Client]:
    """A server for this command alone. It locks only to upgrade the store, so it works beside a running sensor."""
    from oddflow.common.health import Health
    from oddflow.console.store.folder import StateFolder
    from oddflow.console.web.server import serving

    with (
        StateFolder(state).open_database(create=False) as database,
        _private_folder() as private,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(path := f"{private}/api")
        listener.listen()
        token, transport = new_secret(), httpx.HTTPTransport(uds=path)
        with (
            serving(
                listener,
                Settings(token=SecretStr(token), **{name: getattr(settings, name) for name in ABOUT_THE_DATA}),
                database,
                Health(),
                state,
                provider_of,
            ),
            httpx.Client(base_url="http://localhost", auth=("", token), transport=transport, timeout=60) as client,
        ):
            yield client
