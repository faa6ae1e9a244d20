"""The page's triage, on PostgreSQL."""

from tests.cluster.test_store import database  # noqa: F401
from tests.web.test_page_triage import *  # noqa: F403
