import pytest

from tests.history.keeping import store, write_site
from tests.replaying import batches_of


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("history") / "site.pcap")


@pytest.fixture(scope="session")
def batches(capture):
    return batches_of(capture, batch_rows=16)


@pytest.fixture(scope="session")
def folder(capture, batches):
    store(capture.parent / "history", batches, every=4)
    return capture.parent / "history"
