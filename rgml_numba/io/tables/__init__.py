"""Users' tables: `reading.Reader`, `writing.write_chunks` and `relabelling`.

A file becomes blocks of cells (`formats`, with `delimited`, `lines` and `layout` for text). `data` says what
they mean, and by that and the options its columns get their roles (`columns`) in a `table.Table`.
`relabelling` edits a file in its own format (`workbooks`, `parquet`), or types it for another (`retyping`).
"""
