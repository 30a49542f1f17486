"""What a sample says about a file: its layout, the kinds of its columns and its target."""
