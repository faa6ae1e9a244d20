"""When a channel is read, and what the site knows of its server and client by then."""

from oddflow.common import keyed
from oddflow.common.hashing import mix
from oddflow.common.tables import Record
from oddflow.site import prevalence, timing
from oddflow.site.channel import MESSAGES
from oddflow.site.servers.calls import service_of
from oddflow.site.servers.noting import client_of
from oddflow.site.servers.state import FINGERPRINTS, PATHS, SERVERS, SERVICES, State
from oddflow_detectors.compiled import inlined

UPLOAD_BEAT = 1e6  # bytes sent that count as a beat, so that one long upload is read as it grows
GROWTH = 1.25  # in beats, after which a channel is read again


@inlined
def is_due(life: Record) -> bool:
    """A channel is read when it shows a new trait, enters a new slot, or has grown."""
    channel = life["channel"]
    size = int(channel["contacts"]) + life["rhythms"][MESSAGES]["beats"] + int(channel["up_payload"] / UPLOAD_BEAT)
    if size < channel["next_reading"]:
        return False
    channel["next_reading"] = int(size * GROWTH) + 1
    return True


@inlined
def describe(state: State, life: Record, row: Record, reading: Record) -> None:
    watched, sightings = state.clock[0]["watched"], state.sightings
    prevalence.fetch(sightings, SERVERS, reading["server"])
    prevalence.fetch(sightings, SERVICES, service_of(row))
    prevalence.fetch(sightings, reading["client"], reading["fingerprint"])
    prevalence.fetch(sightings, mix(PATHS, reading["client"]), reading["path"])
    client = client_of(state, row)
    timing.describe(life["rhythms"], reading)
    reading["site_hosts"], reading["site_seconds"] = state.clients.counts[keyed.USED], watched / 1000
    reading["server_hosts"], reading["server_seconds"] = prevalence.recall(
        sightings, SERVERS, reading["server"], watched
    )
    reading["service_hosts"], reading["service_seconds"] = prevalence.recall(
        sightings, SERVICES, service_of(row), watched
    )
    fingerprint = reading["fingerprint"]
    reading["fingerprint_hosts"] = prevalence.recall(sightings, FINGERPRINTS, fingerprint, watched)[0]
    reading["fingerprint_servers"], reading["fingerprint_seconds"] = prevalence.recall(
        sightings, reading["client"], fingerprint, watched
    )
    reading["path_servers"] = prevalence.recall(sightings, mix(PATHS, reading["client"]), reading["path"], watched)[0]
    reading["client_seconds"], reading["client_lookups"] = (watched - client["since"]) / 1000, client["lookups"]
    reading["server_addresses"] = prevalence.count_of(reading["addresses"])
    reading["client_servers"] = prevalence.count_of(client["servers"])
    reading["client_strangers"] = prevalence.count_of(client["strangers"][0] | client["strangers"][1])
    reading["client_dead_ends"] = prevalence.count_of(client["dead_ends"][0] | client["dead_ends"][1])
