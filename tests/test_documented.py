"""What release 2650508 documented still exists. The lists are frozen: add to them, and take nothing out."""

import re

import numpy as np
import pytest

from oddflow.cli import run
from oddflow.common.settings import Settings
from oddflow.console.metrics import family
from oddflow_detectors import registry
from oddflow_detectors.estimator import Scorer, Selector
from oddflow_detectors.forests.flat import FlatForest
from tests.serving import served
from tests.stored import database  # noqa: F401

DETECTION = "local_networks alert_budget anomaly_stages model"
RETENTION = "retention_days max_alerts checkpoint_seconds"
SERVER = "host port token token_file eve_file alertmanager notify notify_severity notify_seconds link"
KAFKA = "kafka kafka_config topic partitions"
SENSING = f"config state {DETECTION} {RETENTION} {SERVER}"
SETTINGS = f"{DETECTION} {RETENTION} {SERVER} {KAFKA} state suppress database buffer_mb patience_seconds"
FILTERS = "since until kind severity verdict min_severity status src dst address dst_port domain suppressed order limit"
CLIENT = "url state token_file"

# Flags are spelled like settings: dst_port is --dst-port, and o is -o.
COMMANDS = {
    "demo": SENSING,
    "replay": f"{SENSING} json serve speed follow openmetrics",
    "watch": f"{SENSING} json filter",
    "serve": f"config state database {SERVER}",
    "sensor": f"config name speed statistics buffer_mb {KAFKA}",
    "worker": f"config database patience_seconds {KAFKA} {DETECTION} {RETENTION}",
    "alerts": f"{CLIENT} {FILTERS} json csv",
    "verdict": f"{CLIENT} note",
    "suppress": f"{CLIENT} src dst dst_port kind domain reason expires",
    "suppressions": f"{CLIENT} undo",
    "extract": f"{CLIENT} o",
    "flows": "json statistics no_names",
    "simulate": "link",
    "train": "o truth verdicts until selector false_positives portable seed",
    "evaluate": f"{DETECTION} truth since json html",
    "score": "method k no_scale categories service ignore set seed",
    "select": "method label ignore set seed json",
    "signatures": "alert bpf benign state url",
    "reproduce": "data out seeds rows",
}

# With their query parameters.
ROUTES = {
    "GET /alerts": f"{FILTERS} cursor",
    "GET /alerts/{}": "",
    "PUT /alerts/{}/verdict": "",
    "GET /alerts/export": "format",
    "GET /alerts/stream": "after follow min_severity",
    "GET /suppressions": "",
    "POST /suppressions": "",
    "GET /suppressions/{}": "",
    "DELETE /suppressions/{}": "",
    "GET /traffic": "",
    "GET /hosts": "",
    "GET /status": "",
    "GET /metrics": "",
    "GET /healthz": "",
    "GET /readyz": "",
}

# After `oddflow_`, with their labels.
METRICS = {
    "packets_total": "",
    "packets_used_total": "",
    "packets_ignored_total": "reason",
    "packets_dropped_total": "",
    "flows_total": "",
    "traffic_bytes_total": "protocol",
    "traffic_packets_total": "protocol",
    "traffic_flows_total": "protocol",
    "table_entries": "table",
    "shed_total": "table",
    "stage_seconds_total": "stage",
    "warm_up_ratio": "stage",
    "lag_seconds": "",
    "clock_seconds": "",
    "live": "",
    "failing": "part",
    "failures_total": "part",
    "alerts_total": "kind severity",
    "open_alerts": "kind severity",
    "stored_alerts": "kind severity attention",
    "notifications_total": "notifier",
    "event_stream_clients": "",
    "sensor_silence_seconds": "sensor",
    "sensor_running": "sensor",
    "sensor_lag_seconds": "sensor",
    "sensor_problems": "sensor",
    "sensor_packets_total": "sensor",
    "sensor_packets_dropped_total": "sensor",
    "sensor_flows_total": "sensor",
    "sensor_evicted_flows_total": "sensor",
    "sensor_sent_bytes_total": "sensor",
    "sensor_buffered_bytes": "sensor",
    "sensor_shed_rows_total": "sensor",
    "partition_silence_seconds": "partition",
    "partition_lag_messages": "partition",
    "partition_clock_seconds": "partition",
    "partition_warm_up_ratio": "partition",
    "partition_failing": "partition",
    "partition_rows_total": "partition",
    "partition_late_rows_total": "partition",
    "partition_dropped_rows_total": "partition",
    "partition_repeated_rows_total": "partition",
    "partition_verdicts_total": "partition",
    "partition_replays_total": "partition",
    "partition_set_aside_total": "partition reason",
    "partition_shed_total": "partition table",
}

# With their parameters.
SCORERS = {
    "knn": "k kth",
    "lof": "k",
    "cof": "k",
    "loop": "k extent",
    "inflo": "k",
    "ldof": "k",
    "aloci": "grids levels level_gap min_rows",
    "cblof": "clusters alpha beta",
    "ldcof": "clusters gamma",
    "cmgos": "clusters gamma probability reductions",
    "hbos": "bins alpha",
    "ga-ldof": "min_span importance_kept clusters population generations genetic small_cluster prune k min_width",
    "proximity": "trees tree_rows min_split pure_depth min_service max_service",
}
SELECTORS = {
    "ccfsrfg": "categorical subpopulations population mutation_rate patience penalty",
    "forest": "importance_kept count trees",
    "correntropy": "min_relevance count bandwidth max_correlation",
    "chi2": "count",
}
EXTRACTORS = {"nmf": "components count min_mean logarithm"}
CLASSIFIERS = {"misuse-forest": "mtry", "hybrid": "false_positive_rate", "fuzzy-lda": ""}


def lacking(documented, present):
    return set(documented.split()) - set(present)


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_and_flags(command, capsys, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 300)  # a narrow terminal cuts long flags short
    assert run([command, "--help"]) == 0
    text = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    # Only the columns of flags, since one flag's help may mention another.
    columns = " ".join(re.findall(r"^\W[ *]{1,6}((?:-[\w-]+[ ,]+)+)", text, re.MULTILINE))
    assert not lacking(
        COMMANDS[command], (flag.lstrip("-").replace("-", "_") for flag in re.findall(r"[\w-]+", columns))
    )


def test_settings():
    assert not lacking(SETTINGS, Settings.model_fields)


def test_routes(database):  # noqa: F811
    with served(database) as client:
        assert [client.get(path).status_code for path in ("/", "/docs")] == [200, 200]
        paths = client.get("/openapi.json").json()["paths"]
    present = {
        f"{method.upper()} {re.sub(r'{[^}]+}', '{}', path)}": [each["name"] for each in route.get("parameters", [])]
        for path, methods in paths.items()
        for method, route in methods.items()
    }
    assert not ROUTES.keys() - present.keys()
    for route, parameters in ROUTES.items():
        assert not lacking(parameters, present[route]), route


def test_metrics_and_their_labels():
    for name, labels in METRICS.items():
        metric = family(name)
        metric.add_metric(labels.split(), 1)  # each label gets its own name as its value
        sample = metric.samples[0]
        assert (sample.name, sample.labels) == (f"oddflow_{name}", {label: label for label in labels.split()})


@pytest.mark.parametrize(
    ("build", "methods"),
    [
        (registry.scorer, SCORERS),
        (registry.selector, SELECTORS),
        (registry.extractor, EXTRACTORS),
        (registry.classifier, CLASSIFIERS),
    ],
    ids=["scorers", "selectors", "extractors", "classifiers"],
)
def test_methods_and_their_parameters(build, methods):
    for name, parameters in methods.items():
        assert not lacking(parameters, build(name).get_params()), name


def test_the_python_example(tmp_path):
    X = np.random.default_rng(0).integers(0, 5, (200, 4)).astype(float)
    y = X[:, 0] > 2

    lof = registry.scorer("lof", k=20).fit(X)
    assert isinstance(lof, Scorer)
    assert (lof.scores_.shape, lof.score_samples(X[:3]).shape) == ((200,), (3,))

    selector = registry.selector("ccfsrfg", categorical=(1, 2)).fit(X, y)
    assert isinstance(selector, Selector)
    assert selector.get_support()[0]

    forest = registry.classifier("misuse-forest").fit(X, y, ["a", "b", "c", "d"]).forest_
    assert isinstance(forest, FlatForest)
    forest.save(str(tmp_path / "model.npz"))
    assert (tmp_path / "model.npz").exists()

    assert registry.scorer("proximity").fit(X, y).misplaced(X, y).shape == (200,)
