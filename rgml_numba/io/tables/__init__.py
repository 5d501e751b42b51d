"""Users' tables: `reading.read_table` and `writing.write_chunks`.

A file becomes blocks of cells (`formats`, with `delimited` and `layout` for text), its columns are given roles
(`columns`), and the cells become numbers and labels (`cells`).
"""
