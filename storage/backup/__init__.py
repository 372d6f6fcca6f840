"""A whole broker as one encrypted file. Only the store ports are used, so any store can take it."""
