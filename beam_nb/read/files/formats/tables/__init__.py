"""What delimited text needs: finding its separator, header and notation, and its rows that are no data."""
