"""The EM loop, its acceleration, and online EM."""
