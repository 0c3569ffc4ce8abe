"""One estimate of each object's true boxes, from all its witnesses. Box findings and fixes derive from it."""
