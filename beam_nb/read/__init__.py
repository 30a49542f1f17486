"""Files to frames of cells: listing, blocks, formats and receipts."""
