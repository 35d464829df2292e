"""Tables, the schema that types their columns, the `Dataset` that holds them, and splits."""
