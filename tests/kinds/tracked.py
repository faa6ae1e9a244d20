"""Runs one kind's detector over a simulated site."""

from oddflow.common.settings import DetectionSettings
from oddflow.kinds.loading import detector_of
from oddflow.site.site import Site
from tests.replaying import batches_of, written


def _batches(site, folder):
    batches, known = batches_of(written(site, folder)), Site(DetectionSettings().local_networks)
    for batch in batches:
        known.mark_local(batch.rows)
    return batches


def findings_of(kind, site, folder, detector=None):
    detector = detector or detector_of(kind)
    return [finding for batch in _batches(site, folder) for finding in detector.examine(batch)]


def findings_across_restarts(kind, site, folder):
    """In batches of a few rows, each given to a new detector with the snapshot of the one before."""
    findings, saved = [], {}
    for rest in _batches(site, folder):
        while len(rest.rows):
            batch, rest = rest.split_at(int(rest.rows["tick"][min(60, len(rest.rows) - 1)]))
            detector = detector_of(kind)
            detector.restore(saved)
            findings += detector.examine(batch)
            saved = detector.snapshot()
    return findings
