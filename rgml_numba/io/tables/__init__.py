"""Users' tables: `reading.Reader`, `writing.write_chunks` and `relabelling`.

A file becomes blocks of cells (`formats`, with `delimited`, `lines` and `layout` for text), its columns are
given roles (`kinds`, `columns`), and the cells become typed features and labels (`cells`) in a `table.Table`.
Encoding categories and filling gaps is left to the model's schema. `relabelling` edits a file in its own format
(`workbooks`, `parquet`), or gives its columns types for another (`retyping`).
"""
