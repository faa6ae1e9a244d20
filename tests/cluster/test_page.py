"""The page's triage, on PostgreSQL."""

from tests.cluster.test_store import database  # noqa: F401
from tests.web.test_page_story import test_a_host_that_was_not_kept_shows_no_zero_but_its_incident  # noqa: F401
from tests.web.test_page_triage import *  # noqa: F403
