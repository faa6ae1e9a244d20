"""The tables. Times are milliseconds since the epoch. A change here needs a migration and a new VERSION."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

VERSION = "4"
Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite clusters a table only on a plain INTEGER key
metadata = MetaData()

# One row. Every writer updates it first, so revisions become visible in order.
ledger = Table("ledger", metadata, Column("revision", BigInteger, nullable=False))

# Only what is searched or judged, so that a scan stays short. The rest is in `documents`.
alerts = Table(
    "alerts",
    metadata,
    Column("serial", Serial, primary_key=True, autoincrement=False),  # its first revision
    Column("id", Text, nullable=False, unique=True),
    Column("revision", BigInteger, nullable=False),
    Column("raised", BigInteger, nullable=False),  # the revision at which it was last news: new, or worse
    Column("written", BigInteger, nullable=False),  # by the wall clock, so that an old capture's alerts stay too
    Column("kind", Text, nullable=False),
    Column("severity", Integer, nullable=False),
    Column("src", LargeBinary),
    Column("dst", LargeBinary),
    Column("dst_port", Integer),
    Column("domain", LargeBinary),
    Column("status", Text, nullable=False),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("span", Integer, nullable=False),  # the order of magnitude of its duration
    Column("verdict", Text),
    Column("note", Text),
    Column("to_learn", Boolean),  # true from a "false" verdict until the baselines have taken it in
    Column("suppressed_by", Integer),
    Column("reopened", Boolean),  # since it was last news
    Column("names", Text),  # of its parties, as `keys.words`
    *(
        Index(f"alerts_{name}", name)
        for name in ("revision", "raised", "written", "first_seen", "last_seen", "to_learn")
    ),
    *(
        Index(f"alerts_{name}", name, "first_seen")
        for name in ("kind", "severity", "src", "dst", "dst_port", "domain", "status", "verdict", "suppressed_by")
    ),
    Index("alerts_span", "span", "first_seen", "last_seen"),
    Index("alerts_census", "kind", "severity", "status", "verdict", "suppressed_by"),
)

documents = Table(
    "documents",
    metadata,
    Column("serial", Serial, primary_key=True, autoincrement=False),
    Column("json", Text, nullable=False),
)

# The many sources or targets of an alert whose `src` or `dst` is null, and the `src` within a `src_network`.
parties = Table(
    "parties",
    metadata,
    Column("address", LargeBinary, primary_key=True),
    Column("role", Text, primary_key=True),
    Column("serial", BigInteger, primary_key=True),
    Index("parties_serial", "serial"),
    sqlite_with_rowid=False,
)

sightings = Table(
    "sightings",
    metadata,
    Column("address", LargeBinary, primary_key=True),
    Column("first", BigInteger, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("source", "name", "mac", "user")),
    Column("last", BigInteger, nullable=False),
    Column("words", Text, nullable=False),  # its name, MAC and user, as `keys.words`
    Column("written", BigInteger, nullable=False),
    Index("sightings_written", "written"),
    sqlite_with_rowid=False,
)

suppressions = Table(
    "suppressions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule", Text, nullable=False),  # JSON
    Column("origin", Text, nullable=False),
    Column("alert_id", Text),  # the alert whose verdict made it
    Column("created", BigInteger, nullable=False),
    Column("hits", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

blocks = Table(
    "blocks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("address", Text, nullable=False, unique=True),  # or a range
    Column("alert_id", Text),
    Column("reason", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

# The networks that a sensor's engine, or each of a cluster's, was given or has learned.
localities = Table(
    "localities", metadata, Column("engine", Text, primary_key=True), Column("networks", Text, nullable=False)
)

traffic = Table(
    "traffic",
    metadata,
    Column("host", LargeBinary, primary_key=True),  # empty for the whole link
    Column("step", Integer, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("sent", "received", "packets", "flows", "written")),
    Index("traffic_written", "step", "written"),
    sqlite_with_rowid=False,
)

# The time that each run has counted in `traffic`: the ranges of its rows' first and last packets.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    *(
        Column(name, BigInteger, nullable=False)
        for name in ("first_from", "first_to", "last_from", "last_to", "written")
    ),
)

warnings = Table(
    "warnings",
    metadata,
    Column("source", Text, primary_key=True),  # the replay's inputs, by name
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
    Column("written", BigInteger, nullable=False),
)

# How far each notifier has come, as a value of `alerts.raised`.
deliveries = Table(
    "deliveries",
    metadata,
    Column("notifier", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
)

# A cluster's workers: all that a partition remembers, and where in Kafka it goes on from.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("next_offset", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# The connections that each of a cluster's workers and servers makes, so that no partition reports them.
own_traffic = Table(
    "own_traffic",
    metadata,
    Column("name", Text, primary_key=True),
    Column("heard", BigInteger, nullable=False),
    Column("json", Text, nullable=False),
)

# The latest word from each of a cluster's sensors and partitions.
members = Table(
    "members",
    metadata,
    Column("role", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("heard", BigInteger, nullable=False),
    Column("figures", Text, nullable=False),  # JSON
)
