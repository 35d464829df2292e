"""Reading data files, and reading and writing other programs' model formats."""
