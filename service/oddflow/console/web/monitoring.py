"""Health checks, metrics, and the state of the sensor."""

from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from oddflow.common.alerts import Technique, rfc3339
from oddflow.common.health import SensorStatus
from oddflow.console import metrics
from oddflow.console.store import cluster, records, traffic, warnings
from oddflow.console.store.database import StoreError, revision
from oddflow.console.web.context import Given
from oddflow.kinds import KINDS

router = APIRouter(tags=["monitoring"])


@dataclass(frozen=True)
class Readiness:
    ready: bool
    failing: list[str]  # only their names: this is answered without the token


@dataclass(frozen=True)
class Status:
    sensor: SensorStatus | None
    failing: dict[str, str]
    shed: dict[str, int]
    notifiers: dict[str, int]  # alerts delivered
    first: str | None  # of all the stored traffic and alerts
    last: str | None
    revision: int
    census: list[records.Count]
    members: list[cluster.Member]  # of a cluster
    warnings: list[str]  # the sensor's, or without one those of the stored replays


@dataclass(frozen=True)
class KindFacts:
    name: str
    technique: Technique | None
    advice: str


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Readiness}})
def readyz(context: Given, response: Response) -> Readiness:
    """Capture, detection and the store all work. A failing notifier, list or reload is named, and leaves it ready."""
    health = context.health
    failing = set(health.problems())
    if health.sensor and health.sensor().phase == "starting":
        failing.add("starting")
    try:
        with context.database.reading() as connection:
            revision(connection)
    except StoreError:
        failing.add("store")
    ready = all(part.startswith(("notifier ", "list ", "reload")) for part in failing)
    response.status_code = 200 if ready else 503
    return Readiness(ready, sorted(failing))


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(context: Given) -> Response:
    return Response(
        generate_latest(metrics.registry(context.health, context.census, context.members)),
        media_type=CONTENT_TYPE_PLAIN_0_0_4,
    )


@router.get("/status")
def get_status(context: Given) -> Status:
    """The sensor's counts and warm-up, what is failing and why, and what the store holds."""
    health = context.health
    with context.database.reading() as connection:
        extent, newest, stored = traffic.extent(connection), revision(connection), warnings.listed(connection)
    first, last = map(rfc3339, extent) if extent else (None, None)
    sensor = health.sensor() if health.sensor else None
    shed = dict(health.shed) | (sensor.shed if sensor else {})
    census, members, warned = context.census(), context.members(), sensor.warnings if sensor else stored
    return Status(sensor, health.problems(), shed, dict(health.sent), first, last, newest, census, members, warned)


@router.get("/kinds")
async def get_kinds() -> list[KindFacts]:
    """The kinds of alert that this release raises. A model from `oddflow train` adds its own classes."""
    return [KindFacts(kind.name, kind.technique, kind.advice) for kind in KINDS]
