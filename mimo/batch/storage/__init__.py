"""The results folder and its Parquet shards."""
