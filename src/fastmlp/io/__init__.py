"""A reader for each file format, and `read_data`, which turns what they read into a `Dataset`."""
