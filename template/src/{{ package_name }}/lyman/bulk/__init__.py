"""What batch, eval and learning share: reading the user's rows, and working through them.

`rows.read_rows` is the one reader. `sources` picks the format, which `table`, `workbook` and
`lines` read; `chat` takes a chat apart; `labels` reads cells as the values of a schema.
"""
