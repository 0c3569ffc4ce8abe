"""Import paths that stored runs and scripts name, and which therefore may not move."""
