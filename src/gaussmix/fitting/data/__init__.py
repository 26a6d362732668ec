"""Sources of samples: arrays, chunks and Dask collections, with their summary and subsample."""
