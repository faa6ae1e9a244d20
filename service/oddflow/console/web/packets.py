"""/alerts/{id}/packets: what a live sensor has pinned."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response

from oddflow.common.pinned import FOLDER, pins_of
from oddflow.console.web.alerts import AlertId
from oddflow.console.web.context import Given, problems

router = APIRouter(tags=["alerts"])
PCAPNG = "application/x-pcapng"


@router.head("/alerts/{id}/packets", include_in_schema=False)
@router.get("/alerts/{id}/packets", response_class=Response, responses={200: {"content": {PCAPNG: {}}}} | problems(404))
def get_packets(context: Given, id: AlertId) -> Response:
    """The start of each of the incident's flows, as pcapng. HEAD says whether there are any."""
    if not context.state:
        raise HTTPException(404, "A cluster keeps no packets.")
    for path in pins_of(context.state, id):
        with suppress(FileNotFoundError):  # it has just given way
            attachment = {"Content-Disposition": f'attachment; filename="oddflow-{id}.pcapng"'}
            return Response(path.read_bytes(), media_type=PCAPNG, headers=attachment)
    if (context.state / FOLDER).exists():
        raise HTTPException(404, "No packets are kept of this alert. Those of a new one take a few seconds.")
    raise HTTPException(404, "No packets are kept: `oddflow watch` does that with --keep-packets.")
