import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings
from oddflow.console.web.listening import listen
from tests.serving import served

TOKEN = "correct-horse-battery"
RULE = {"kind": "flood", "reason": "test"}


def test_serving_beyond_loopback_needs_a_real_token():
    with pytest.raises(OddflowError, match="needs --token-file"):
        listen(Settings(host="0.0.0.0", port=0))
    with pytest.raises(OddflowError, match="8 or more"):
        listen(Settings(host="0.0.0.0", port=0, token=" "))


def test_the_token_guards_all_but_the_health_checks(database):
    with served(database, token=TOKEN) as client:
        paths = client.get("/openapi.json", auth=("anyone", TOKEN)).json()["paths"]
        paths = [*paths, "/", "/docs", "/openapi.json", "/static/app.js"]
        assert {path for path in paths if client.get(path).status_code != 401} == {"/healthz", "/readyz"}
        assert client.post("/suppressions", json=RULE).status_code == 401
        for header in ("Bearer wrong", f"Bearer {TOKEN}x", "Basic !", "Basic YQ", TOKEN, b"Bearer \xff"):
            assert client.get("/metrics", headers={"Authorization": header}).status_code == 401
        assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).is_success


def test_on_loopback_foreign_hosts_and_cross_site_writes_are_refused(database):
    with served(database) as client:
        for host, status in {"localhost:1": 200, "[::1]:80": 200, "evil.test": 403, "127.0.0.1.evil.test": 403}.items():
            assert client.get("/alerts", headers={"Host": host}).status_code == status
        origins = ["http://evil.test", "null", "http://127.0.0.1:1"]
        for headers in [*({"Origin": each} for each in origins), {"Sec-Fetch-Site": "same-site"}]:
            assert client.post("/suppressions", json=RULE, headers=headers).status_code == 403
        assert client.get("/suppressions").json()["items"] == []
        assert client.post("/suppressions", json=RULE, headers={"Origin": str(client.base_url)}).status_code == 201
        assert client.post("/suppressions", content=b" " * 100_000).status_code == 413
        json = {"Content-Type": "application/json"}
        for odd in (b"[" * 60_000, b'{"kind": "\\ud800", "reason": "\\ud800"}', b'{"dst_port": NaN}', b"\xff"):
            assert client.post("/suppressions", content=odd, headers=json).status_code in (400, 422)


def test_a_proxy_s_name_is_accepted_only_with_a_token(database):
    for token, status in ((None, 403), (TOKEN, 200)):
        with served(database, token=token, link="https://ids.test/") as client:
            assert client.get("/alerts", headers={"Host": "ids.test"}, auth=("", TOKEN)).status_code == status
