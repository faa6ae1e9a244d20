"""Keeps the user's indicator lists current, on a thread. A list that fails goes on as it last was."""

import hashlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote, urlsplit

from oddflow.common.errors import OddflowError
from oddflow.common.files import written_whole
from oddflow.common.health import Health
from oddflow.common.own_traffic import Destination
from oddflow.common.settings import Settings
from oddflow.common.text import printable

if TYPE_CHECKING:
    from oddflow.kinds.indicator.listing import Listing

ROUND_SECONDS = 1.0  # a file is read again once it has changed, and then stayed the same for this long
RETRY_SECONDS = 300  # after a failed download; feeds ask not to be fetched more often
LIVE_WAIT_SECONDS = 10  # for the first downloads, before a live sensor starts without them
PORTS = {"http": 80, "https": 443}
log = logging.getLogger(__name__)


class Source:
    def __init__(self, place: str, name: str) -> None:
        self.name, self.identity = printable(name), hashlib.sha256(os.fsencode(place)).hexdigest()[:32]
        self.listing: Listing | None = None
        self.is_asked = True  # to be read at once
        self._digest = b""

    def is_due(self) -> bool:
        return self.is_asked

    def refresh(self) -> None:
        raise NotImplementedError

    def _take(self, content: bytes) -> bool:
        """Whether it is news."""
        from oddflow.kinds.indicator.reading import read_list

        if (digest := hashlib.sha256(content).digest()) == self._digest:
            return False
        self.listing, self._digest = read_list(self.name, content), digest
        left_out = f" Left out: {'; '.join(self.listing.remarks)}." if self.listing.remarks else ""
        log.info("Entries on the list %s: %s.%s", self.name, f"{len(self.listing):,}", left_out)
        return True


class File(Source):
    def __init__(self, place: str) -> None:
        self._path = Path(os.path.expanduser(place)).absolute()  # noqa: PTH111 (Path's fails without a home)
        super().__init__(str(self._path), self._path.name.partition("?")[0])
        self._read_as = self._seen_as = self._stamp()

    def is_due(self) -> bool:
        before, self._seen_as = self._seen_as, self._stamp()
        return self.is_asked or before == self._seen_as != self._read_as

    def refresh(self) -> None:
        from oddflow.kinds.indicator.reading import LARGEST_LIST

        if self.listing is not None and self._path.is_fifo():  # a pipe can be read only once
            return
        self._read_as = self._stamp()
        try:
            with self._path.open("rb") as file:
                content = file.read(LARGEST_LIST + 1)
        except OSError as error:
            raise OddflowError(error.strerror or "it cannot be read") from None
        self._take(content)

    def _stamp(self) -> tuple[int, ...]:
        with suppress(OSError):
            facts = self._path.stat()
            return facts.st_ino, facts.st_size, facts.st_ctime_ns
        return ()


class Feed(Source):
    def __init__(self, url: str, settings: Settings) -> None:
        import platformdirs

        parts = urlsplit(url)
        self.server = Destination(parts.hostname or "", parts.port or PORTS[parts.scheme])
        self._url, self._settings, self._due_at = url.partition("#")[0], settings, 0.0
        super().__init__(self._url, unquote(parts.fragment) or self.server.host)
        self._copy: Path | None = None
        with suppress(RuntimeError):  # a service may have no home
            self._copy = (settings.state or platformdirs.user_cache_path("oddflow")) / "lists" / self.identity

    def is_due(self) -> bool:
        return self.is_asked or time.monotonic() >= self._due_at

    def take_copy(self) -> None:
        with suppress(OSError, OddflowError):
            if self._copy:
                self._take(self._copy.read_bytes())

    def refresh(self) -> None:
        from oddflow.kinds.indicator.reading import LARGEST_LIST, unpacked
        from oddflow.runtime.fetching import fetch

        period = 60 * self._settings.indicators_minutes
        self._due_at = time.monotonic() + min(period, RETRY_SECONDS)
        content = unpacked(fetch(self._url, LARGEST_LIST))
        if not content.strip() and self.listing:
            raise OddflowError("the server sent nothing")
        is_news, self._due_at = self._take(content), time.monotonic() + period
        try:
            if self._copy and (is_news or not self._copy.exists()):
                self._copy.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._copy.parent.mkdir(mode=0o700, exist_ok=True)
                with written_whole(self._copy) as file:
                    file.write(content)
        except OSError as error:
            log.warning("No copy of the list %s could be kept: %s.", self.name, error.strerror)


class Lists:
    """`current` may be called from any thread."""

    def __init__(self, settings: Settings, health: Health, stopping: threading.Event, *, is_live: bool) -> None:
        self._settings, self._health, self._stopping, self._is_live = settings, health, stopping, is_live
        self.sources = self._named([])
        self._woken, self._tried, self._is_closing = threading.Event(), threading.Event(), False

    def __enter__(self) -> Self:
        """A file must be readable. So must a URL or its last copy, unless the sensor is live and can try again."""
        for source in self.sources:
            if isinstance(source, Feed):
                source.take_copy()
                continue
            try:
                source.is_asked = False
                source.refresh()
            except OddflowError as error:
                raise OddflowError(f"the list {source.name}: {error}") from None
        threading.Thread(target=self._work, name="oddflow-lists", daemon=True).start()
        began = time.monotonic()
        while not (self._tried.wait(0.1) or self._stopping.is_set()):
            if self._is_live and time.monotonic() > began + LIVE_WAIT_SECONDS:
                break
        for source in self.sources if self._tried.is_set() and not self._is_live else ():
            if source.listing is None:
                self.__exit__()
                raise OddflowError(f"the list {source.name} could not be fetched, and there is no earlier copy")
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._woken.set()

    def current(self) -> list["Listing"]:
        return [each.listing for each in self.sources if each.listing is not None]

    def reaches(self) -> list[Destination]:
        return [each.server for each in self.sources if isinstance(each, Feed)]

    def reload(self) -> None:
        """Take up the lists that the settings name now, and read them all again."""
        self.sources = self._named(self.sources)
        for source in self.sources:
            source.is_asked = True
        self._woken.set()

    def _named(self, known: Sequence[Source]) -> list[Source]:
        places = (each.get_secret_value() for each in self._settings.indicators)
        made = (Feed(place, self._settings) if "://" in place else File(place) for place in places)
        sources, names = {each.identity: each for each in made}, Counter[str]()
        for source in sources.values():
            names[source.name] += 1
            source.name += f" ({names[source.name]})" * (names[source.name] > 1)
        same = {(each.identity, each.name): each for each in known}
        return [same.get((each.identity, each.name), each) for each in sources.values()]

    def _work(self) -> None:
        while not self._is_closing:
            self._woken.clear()
            for source in sorted(self.sources, key=lambda each: isinstance(each, Feed)):
                if source.is_due():
                    source.is_asked = False
                    with self._health.containing(f"list {source.name}"):
                        source.refresh()
                if source.listing is None and isinstance(source, Feed):
                    source.take_copy()
            parts = {f"list {each.name}" for each in self.sources}
            for part in [each for each in list(self._health.failing) if each.startswith("list ") and each not in parts]:
                del self._health.failing[part]
            self._tried.set()
            self._woken.wait(ROUND_SECONDS)
