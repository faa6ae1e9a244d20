"""`oddflow link`."""

from oddflow.cli.client import running_keys
from oddflow.cli.options import with_settings
from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings
from oddflow.console.web.credentials import sign_in_link


@with_settings(also=("state",))
def link(settings: Settings) -> None:
    """Print the link that signs a browser in to your running oddflow, or to the one on --state."""
    if not (keys := running_keys(settings)):
        raise OddflowError(
            "no running oddflow has left you a link. For another user's, use sudo and give its --state. "
            "One that was given a token takes that as the password"
        )
    for url, key in keys.items():
        print(sign_in_link(url, key))
