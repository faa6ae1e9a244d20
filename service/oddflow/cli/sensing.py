"""The commands that run a sensor or its server."""

import json
from typing import Annotated

import typer

from oddflow.cli.options import Inputs, with_settings
from oddflow.detection.settings import DetectionSettings
from oddflow.settings import Settings


@with_settings(DetectionSettings)
def replay(settings: Settings, inputs: Inputs, as_json: Annotated[bool, typer.Option("--json")] = False) -> None:
    """Find incidents in captures or flow logs."""
    from oddflow.sources.opening import open_inputs

    with open_inputs(inputs) as source:
        from oddflow.engine import Engine

        engine = Engine(settings)
        alerts = {alert.id: alert for batch in source for alert in engine.step(batch)}
        alerts |= {alert.id: alert for alert in engine.finish()}
    for alert in sorted(alerts.values(), key=lambda alert: (alert.first_seen, alert.id)):
        print(json.dumps(alert.as_json()) if as_json else alert.summary)
