"""One task of each pass, on a pool of threads. Nothing here knows Beam."""
