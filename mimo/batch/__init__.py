"""The batch engine: ranges of trials, executors and the Parquet store."""
