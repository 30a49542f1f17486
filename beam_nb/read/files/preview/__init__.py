"""What a sample of a file says about its layout."""
