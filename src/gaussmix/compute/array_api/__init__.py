"""The backend for any Array API library. It also serves low-rank covariances, and is the oracle in tests."""
