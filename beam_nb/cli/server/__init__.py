"""The web service of `beam-nb serve`. It never imports Beam."""

# Longer than the 60 seconds for which load balancers keep an idle connection. If the server closed first, a request
# that the balancer sent at that moment would fail.
DEFAULT_KEEP_ALIVE_SECONDS = 75
