# A worker image with beam-nb compiled in, for --sdk_container_image. Both versions must be the launcher's.
ARG PYTHON=3.11
ARG BEAM=2.79.0
# Workers are x86-64 unless you chose otherwise, whatever the machine that builds the image.
ARG PLATFORM=linux/amd64
FROM --platform=${PLATFORM} apache/beam_python${PYTHON}_sdk:${BEAM}
COPY setup.py pyproject.toml MANIFEST.in README.md LICENSE /tmp/beam-nb/
COPY beam_nb /tmp/beam-nb/beam_nb
RUN pip install --no-cache-dir '/tmp/beam-nb[aws]' && rm -r /tmp/beam-nb
