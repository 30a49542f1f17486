"""Files to frames: listing, blocks, formats and the audit."""
