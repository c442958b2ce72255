"""What outlives a request: one schema and one set of queries, on SQLite or PostgreSQL.

`settings`, `errors` and `database` are light. Every other module imports SQLAlchemy, so import it when first used.
"""
