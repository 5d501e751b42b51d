"""What a table's cells mean: their kinds, how text is parsed, and the schema that stores it."""
