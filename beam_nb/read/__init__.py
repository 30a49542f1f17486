"""Reading: from files, or from the rows that a program holds, to batches of numbers and token ids.

storage/     local and remote file systems
files/       listing, previewing and parsing files
records.py   dicts, Beam rows, DataFrames and arrays
frames/      the `Frame` of cells that both of those produce
detect/      the schema, from a preview of the frames
features/    the encoder, which turns a frame into a batch
"""
