"""One module for each command. Module NAME defines `run_NAME`, and is imported on demand."""
