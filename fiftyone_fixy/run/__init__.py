"""Runs over a dataset, and their results. Nothing is imported here, so workers start without FiftyOne."""
