"""Reads any field of labels as sequences of frames, and stores what assertions say about them."""
