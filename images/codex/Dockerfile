# Adds Codex to any image that has glibc and sh. Nothing runs in that image, so its USER does not matter.
ARG BASE_IMAGE=debian:bookworm-slim
ARG TOOLS_IMAGE=node:26-bookworm-slim

FROM ${TOOLS_IMAGE} AS fetch
# The same line in each agent's file, so that they share its layer.
RUN command -v npm || { apt-get update && apt-get install --yes --no-install-recommends ca-certificates npm; }
WORKDIR /fetch
ARG VERSION=0.177.4
# The native program finds its other parts by relative path, so the whole vendor tree is kept.
RUN arch=$(node -p process.arch) \
    && npm pack --silent --cache /fetch/cache "@openai/codex@$VERSION-linux-$arch" \
    && tar -xzf ./*.tgz --no-same-owner \
    && mv package/vendor/* /opt/codex \
    && chmod -R a+rX /opt/codex \
    && rm -rf /fetch/*
# No setting takes away the edit tool: it comes with the model. So orchestrators get their own list.
RUN /opt/codex/bin/codex debug models --bundled >models.json \
    && node -p 'const off = { apply_patch_tool_type: null }; \
        JSON.stringify({ models: require("./models.json").models.map(model => ({ ...model, ...off })) })' \
        >/opt/codex/orchestrator-models.json

FROM ${BASE_IMAGE}
COPY --from=fetch /opt/codex /opt/codex
ENV PATH=${PATH}:/opt/codex/bin
ENTRYPOINT []
CMD ["sh"]
