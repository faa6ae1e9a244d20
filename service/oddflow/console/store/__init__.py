"""Alerts, suppressions and traffic in a database, through SQLAlchemy Core that SQLite and PostgreSQL both run."""
