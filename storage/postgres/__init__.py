"""The store that several nodes share. PostgreSQL does the locking, and nodes keep only caches.

Start at `store.py`. The tables are in `migrations/`, and every statement is in `sql/`.
"""
