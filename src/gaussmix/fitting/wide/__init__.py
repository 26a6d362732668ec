"""The search for data with few samples per parameter, and for low-rank covariances."""
