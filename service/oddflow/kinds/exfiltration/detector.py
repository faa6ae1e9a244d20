"""Names the anomalies that are uploads, beside what outsiders pull."""

from oddflow.common.alerts import Finding
from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Oddity, busiest_peer, span
from oddflow.kinds.exfiltration import KIND
from oddflow.kinds.exfiltration.pulls import Pulls

LEAST_OWN_SAMPLES = 3  # 15 minutes of the host's own past; before that, "more than usual" would be a guess


class Uploads(Pulls):
    def name_oddity(self, oddity: Oddity) -> Finding | None:
        window, lead = oddity.window, oddity.measures[0]
        if window.scope != Scope.source or lead.name != "uploaded" or oddity.own_samples < LEAST_OWN_SAMPLES:
            return None
        where = f", most of it to {busiest_peer(window)}," if window.dst else ""
        sent = f"{lead.observed / 1e6:,.0f} MB out{where} in {span(window)}"
        sentence = f"{window.src} sent {sent}, against its usual {(lead.usual or 0) / 1e6:,.1f} MB."
        severity = "medium" if oddity.is_sure and oddity.severity == "low" else oddity.severity
        return oddity.finding(KIND.name, sentence, severity=severity)


detector = Uploads
