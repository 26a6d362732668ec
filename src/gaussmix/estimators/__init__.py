"""scikit-learn estimators: thin layers over `fitting`."""
