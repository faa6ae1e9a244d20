"""Words the anomalies that no other kind names."""

from oddflow.common.alerts import Finding
from oddflow.common.scopes import Scope
from oddflow.kinds.anomaly import KIND
from oddflow.kinds.detecting import Detector, Oddity, service, span


class Leftovers(Detector):
    def name_oddity(self, oddity: Oddity) -> Finding:
        window, lead = oddity.window, oddity.measures[0]
        subject, own = {
            Scope.source: (f"from {window.src}", "it"),
            Scope.destination: (f"to {window.dst}", "it"),
            Scope.channel: (f"from {window.src} to {window.dst} on {service(window)}", "the service"),
        }[window.scope]
        against = f"against a usual {lead.usual:,.0f} for {own if oddity.own_samples else 'its busier peers'}"
        sentence = f"Traffic {subject} reached {lead.observed:,.0f} {lead.label} in {span(window)}, {against}."
        may_be_innocent = window.scope == Scope.source and lead.name != "uploaded"  # a source's busiest peer
        return oddity.finding(KIND.name, sentence, dst=None if may_be_innocent else window.dst)


detector = Leftovers
