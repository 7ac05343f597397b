# Runs the laptop profile where there is no Linux, such as on a Mac. It is not the sandboxes' image.
# The flags that `docker run` needs are in docs/sandbox.md.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git procps \
    && rm -rf /var/lib/apt/lists/*

# An ordinary user's bubblewrap needs no capabilities. A new volume takes its owner from the folder here.
RUN useradd --create-home --uid 1000 researcher \
    && install -d -o researcher /faraday /faraday/runs /home/researcher/.cache
USER researcher
WORKDIR /faraday

COPY --chown=researcher . .
RUN PIP_NO_CACHE_DIR=1 scripts/setup

ENTRYPOINT ["scripts/faraday"]
CMD ["train", "recipe=stage_iv", "profile=laptop"]
