from tests.stored import database  # noqa: F401
