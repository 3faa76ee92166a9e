# Adds OpenCode to any image that has glibc and sh. Nothing runs in that image, so its USER does not matter.
ARG BASE_IMAGE=debian:bookworm-slim
ARG TOOLS_IMAGE=node:26-bookworm-slim

FROM ${TOOLS_IMAGE} AS fetch
# The same line in each agent's file, so that they share its layer.
RUN command -v npm || { apt-get update && apt-get install --yes --no-install-recommends ca-certificates npm; }
WORKDIR /fetch
ARG VERSION=1.19.5
ARG RIPGREP_VERSION=1.18.0
# The baseline build runs on processors without AVX2. Without ripgrep, OpenCode would try to download it.
RUN arch=$(node -p process.arch) \
    && flavour=$([ "$arch" = x64 ] && echo x64-baseline || echo "$arch") \
    && npm pack --silent --cache /fetch/cache \
        "opencode-linux-$flavour@$VERSION" "@vscode/ripgrep-linux-$arch@$RIPGREP_VERSION" \
    && for archive in ./*.tgz; do tar -xzf "$archive" --no-same-owner; done \
    && mkdir -p /opt/opencode/bin \
    && install -m 755 package/bin/opencode package/bin/rg /opt/opencode/bin/ \
    && /opt/opencode/bin/rg --version \
    && rm -rf /fetch/*

FROM ${BASE_IMAGE}
COPY --from=fetch /opt/opencode /opt/opencode
ENV PATH=${PATH}:/opt/opencode/bin
ENTRYPOINT []
CMD ["sh"]
