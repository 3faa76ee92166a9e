# Adds Claude Code to any image that has glibc and sh. Nothing runs in that image, so its USER does not matter.
ARG BASE_IMAGE=debian:bookworm-slim
ARG TOOLS_IMAGE=node:26-bookworm-slim

FROM ${TOOLS_IMAGE} AS fetch
# The same line in each agent's file, so that they share its layer.
RUN command -v npm || { apt-get update && apt-get install --yes --no-install-recommends ca-certificates npm; }
WORKDIR /fetch
ARG VERSION=2.1.358
# The platform package holds a native program, which needs no Node.
RUN arch=$(node -p process.arch) \
    && npm pack --silent --cache /fetch/cache "@anthropic-ai/claude-code-linux-$arch@$VERSION" \
    && tar -xzf ./*.tgz --no-same-owner \
    && mkdir -p /opt/claude-code/bin \
    && mv package/claude /opt/claude-code/bin/ \
    && chmod -R a+rX /opt/claude-code \
    && /opt/claude-code/bin/claude --version \
    && rm -rf /fetch/*
# Its shell tool needs bash. This one comes last on the PATH, for images that have none.
RUN apt-get update && apt-get download bash-static && dpkg-deb --extract bash-static_*.deb . \
    && find . -type f -path '*/bin/bash-static' -exec mv {} /opt/claude-code/bin/bash ';' \
    && /opt/claude-code/bin/bash --version

FROM ${BASE_IMAGE}
COPY --from=fetch /opt/claude-code /opt/claude-code
ENV PATH=${PATH}:/opt/claude-code/bin
ENTRYPOINT []
CMD ["sh"]
