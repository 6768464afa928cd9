"""All that knows of Dask, which is imported only by those who pass its arrays."""
