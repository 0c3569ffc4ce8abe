"""The database server, and the import paths that datasets have stored. Neither may move."""
