"""The command line: options, one job, batches and the output directory."""
