import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oddflow.common.errors import OddflowError
from oddflow.console.store import schema
from oddflow.console.store.folder import StateFolder
from tests.stored import alert, new_database, save


def test_the_migrations_build_the_declared_schema(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.VERSION


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def overwrite_the_middle(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2] + b"\xa5" * 8192 + content[len(content) // 2 + 8192 :])


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: run_sql(path, "UPDATE alembic_version SET version_num = '99'"), "newer oddflow"),
        (lambda path: run_sql(path, "DROP TABLE ledger"), "other program"),
        (lambda path: path.write_bytes(b"not a database" * 100), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "malformed"),
        (overwrite_the_middle, "damaged|malformed"),
    ],
)
def test_a_spoilt_database_is_refused_by_name_and_left_untouched(tmp_path, spoil, complaint):
    with new_database(tmp_path) as database:
        save(database, *(alert(str(number)) for number in range(100)))
    folder = StateFolder(tmp_path)
    spoil(folder.database)
    before = folder.database.read_bytes()
    with pytest.raises(OddflowError, match=rf"oddflow\.sqlite.*({complaint})"), folder.open_database(create=True):
        pass
    assert folder.database.read_bytes() == before


def test_the_folder_is_private_and_has_one_owner_at_a_time(tmp_path):
    folder = StateFolder(tmp_path / "odd name?#%41")
    with folder.locked(), folder.open_database(create=True, is_locked=True) as database:
        save(database, alert())
        folder.save_baselines([b"learn", b"ed"])
        paths = [folder.path, *folder.path.iterdir()]
        assert len(paths) == 6 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)
        with pytest.raises(OddflowError, match="another oddflow is using"), StateFolder(folder.path).locked():
            pass
    with folder.locked():
        assert folder.baselines.read_bytes() == b"learned"
