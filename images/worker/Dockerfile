# The image of any lane that names none: a shell, python3 and git.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

# A base that has them already needs no network.
RUN command -v python3 && command -v git && test -e /etc/ssl/certs/ca-certificates.crt \
    || { apt-get update \
         && apt-get install --yes --no-install-recommends ca-certificates git python3 \
         && rm -rf /var/lib/apt/lists/*; }

ENV LANG=C.UTF-8
CMD ["sh"]
