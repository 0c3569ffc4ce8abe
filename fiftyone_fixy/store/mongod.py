"""`python -m fiftyone_fixy.store.mongod`, which users' install scripts may still call."""

from ..dataset.mongod import main

if __name__ == "__main__":
    main()
