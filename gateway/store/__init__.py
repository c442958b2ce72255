"""The database: one schema and one set of queries, on SQLite or PostgreSQL.

SQLAlchemy is slow to import. `settings`, `errors`, `database`, `records`, `access_rows` and `response_store` do not
import it. Import a module of queries inside the function that uses it.
"""
