"""Times beam-nb beside other tools, from file to model. See `python -m benchmarks --help`."""
