"""The Beam transforms. Start with combine.py, then train.py and classify.py."""
