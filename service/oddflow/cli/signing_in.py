"""`oddflow link`."""

from oddflow.cli.client import sign_in_links
from oddflow.cli.options import with_settings
from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings


@with_settings(also=("state",))
def link(settings: Settings) -> None:
    """Print the link that signs a browser in to your running oddflow, or to the one on --state."""
    if not (links := sign_in_links(settings)):
        raise OddflowError(
            "no running oddflow has left you a link. For another user's, use sudo and give its --state. "
            "One that was given a token takes that as the password"
        )
    print(*links, sep="\n")
