# The image of any lane that names none: enough for a shell script, a Makefile or an ordinary Python project.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

# A base that has them already needs no network.
RUN command -v curl && command -v git && command -v make && python3 -c 'import ensurepip, pip' \
    && test -e /etc/ssl/certs/ca-certificates.crt \
    || { apt-get update \
         && apt-get install --yes --no-install-recommends \
            ca-certificates curl git make python3 python3-pip python3-venv \
         && rm -rf /var/lib/apt/lists/*; }

ENV LANG=C.UTF-8
CMD ["sh"]
