"""Loading redelivered labels in place of the earlier ones, which are kept."""
