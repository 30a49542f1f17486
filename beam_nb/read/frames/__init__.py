"""Frames: columns of unparsed cells in memory, which every input format produces and the encoder consumes."""
