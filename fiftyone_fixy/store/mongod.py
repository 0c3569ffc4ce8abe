"""`python -m fiftyone_fixy.store.mongod`, which users' install scripts may still call."""

from ..dataset.mongod import find_mongod, install_hint, main  # noqa: F401

if __name__ == "__main__":
    main()
