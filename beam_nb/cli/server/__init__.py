"""The web service of `beam-nb serve`. It never imports Beam."""
