import pytest

from oddflow.common.batch import FlowBatch
from oddflow.simulate import protocols
from tests.inputs.logs.suricata import through_suricata
from tests.replaying import batches_of, new_site, written


@pytest.mark.parametrize("form", [lambda capture: capture, through_suricata], ids=["packets", "EVE"])
def test_no_table_keeps_a_names_final_dot(tmp_path, form):
    site, traffic = new_site()
    for port, name in ((80, "web.example."), (443, "shop.example.")):
        script = protocols.web(port, 200, 900)
        traffic.connect(site.start, traffic.local(), traffic.remote(), port, script, name=name, looks_up=False)
    tables = FlowBatch.joined(batches_of(form(written(site, tmp_path))), 0).tables
    assert set(tables["http"]["host"].tolist()) - {b""} == {b"web.example"}
    assert set(tables["tls"]["server_name"].tolist()) - {b""} == {b"shop.example"}
    assert set(tables["applications"]["server_name"].tolist()) == {b"web.example", b"shop.example"}
