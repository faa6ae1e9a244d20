"""Words the anomalies that no other kind names."""

from oddflow.common.alerts import Finding
from oddflow.common.scopes import Scope
from oddflow.kinds.anomaly import KIND
from oddflow.kinds.detecting import Detector, Oddity, busiest_peer, span
from oddflow.signals import dns_answers, http, tls

SIGNALS = (dns_answers.SIGNAL, http.SIGNAL, tls.SIGNAL)  # they tell the channels' traits


class Leftovers(Detector):
    def name_oddity(self, oddity: Oddity) -> Finding:
        window, lead = oddity.window, oddity.measures[0]
        has_culprit = window.dst_port is not None
        subject, own = {
            Scope.source: (f"from {window.src}" + f", most of it to {busiest_peer(window)}," * has_culprit, "it"),
            Scope.destination: (f"to {window.dst}" + f", most of it from {window.src}," * bool(window.src), "it"),
            Scope.channel: (f"from {window.src} to {busiest_peer(window)}", "the service"),
        }[window.scope]
        against = f"against a usual {lead.usual:,.0f} for {own if oddity.own_samples else 'its busier peers'}"
        sentence = f"Traffic {subject} reached {lead.observed:,.0f} {lead.label} in {span(window)}, {against}."
        # A source's busiest peer may have no part in its odd amount.
        may_be_innocent = window.scope == Scope.source and lead.name != "uploaded" and not has_culprit
        return oddity.finding(KIND.name, sentence, dst=None if may_be_innocent else window.dst)


detector = Leftovers
