"""Turns files into frames of cells.

`listing` finds the files, `preview` detects their layouts, and `source` and `blocks` cut them into tasks. `scan` and
`reader` read a task's blocks through one of the `formats`, and `audit` checks that every byte was read exactly once.
"""
