"""The preview: the lines of the input files that are looked at before any pipeline runs, and what they show.

`survey.py` lists the steps. `lines.py` reads a file's preview, and `layouts.py` works out its format and layout.
`date_orders.py` checks that the files agree on their dates, and `keys.py` chooses how rows are split for a test.
"""
