"""All that knows FiftyOne's documents, its media files or MongoDB."""
