"""The page's search, timeline and updates, on PostgreSQL."""

from tests.browsing import browser, client, health, page  # noqa: F401
from tests.cluster.test_store import database  # noqa: F401
from tests.web.test_page import (  # noqa: F401
    incidents,
    stored_traffic,
    test_an_empty_page_explains_itself_then_shows_what_arrives_and_fits_a_phone,
    test_an_update_keeps_the_readers_place_and_another_incident_starts_at_its_top,
    test_no_incident_covers_another_on_the_timeline,
    test_search_takes_what_an_analyst_pastes_and_back_undoes_a_zoom,
)
