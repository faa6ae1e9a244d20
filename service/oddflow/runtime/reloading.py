"""What SIGHUP does: the suppressions and the lists follow the settings as they are now."""

import logging
from collections.abc import Callable

from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.kinds.matchable import flaws

RELOADED = ("suppress", "indicators", "indicators_minutes")
log = logging.getLogger(__name__)


def reload(settings: Settings, health: Health, *followers: Callable[[], None]) -> None:
    """Changes `settings` in place. If they cannot be read, all stays as it was."""
    with health.containing("reload"):
        fresh = settings.read_again()
        for name in RELOADED:
            setattr(settings, name, getattr(fresh, name))
        warn_of_flaws(settings)
        for follow in followers:
            follow()
        log.info("Reloaded the suppressions and the lists.")
        # A command fills in some that are unset.
        changed = [name for name, value in fresh if value not in (None, getattr(settings, name))]
        if changed:
            log.warning("These settings take effect only after a restart: %s.", ", ".join(changed))


def warn_of_flaws(settings: Settings) -> None:
    for number, rule in enumerate(settings.suppress, 1):
        for part, why in flaws(rule).items():
            if not (part == "kind" and settings.model):
                log.warning("Suppression %d of the settings cannot match. Its %s: %s.", number, part, why)
