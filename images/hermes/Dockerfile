# Adds Hermes to any image that has glibc and sh. Nothing runs in that image, so its USER does not matter.
ARG BASE_IMAGE=debian:bookworm-slim
ARG TOOLS_IMAGE=debian:bookworm-slim

FROM ${TOOLS_IMAGE} AS fetch
RUN apt-get update && apt-get install --yes --no-install-recommends bash-static ca-certificates patchelf python3-venv

# The other image may have no Python, or an older glibc. So Hermes gets its own, down to the loader.
WORKDIR /opt/hermes/python
RUN python=$(readlink -f /usr/bin/python3) && name=$(basename "$python") \
    && mkdir bin lib \
    && cp "$python" bin/python3 \
    && cp -RL "/usr/lib/$name" lib/ \
    && loader=$(patchelf --print-interpreter bin/python3) \
    && system=$(dirname "$(readlink -f "$loader")") \
    && ldd bin/python3 lib/"$name"/lib-dynload/*.so | awk '$2 == "=>" { print $3 }' | sort -u | xargs cp -L -t lib \
    && cp -L "$loader" "$system"/libdl.so.2 "$system"/libpthread.so.0 "$system"/librt.so.1 "$system"/libutil.so.1 \
        "$system"/libgcc_s.so.1 "$system"/libstdc++.so.6 lib/ \
    && patchelf --set-interpreter "$PWD/lib/$(basename "$loader")" bin/python3 \
    && patchelf --force-rpath --set-rpath "$PWD/lib" bin/python3

ARG VERSION=0.19.0
# The environment stays off the PATH: its python and pip must not stand in for the image's own.
RUN bin/python3 -m venv /opt/hermes/venv \
    && /opt/hermes/venv/bin/pip install --quiet --no-cache-dir "hermes-agent==$VERSION" \
    && mkdir /opt/hermes/bin \
    && ln -s ../venv/bin/hermes /opt/hermes/bin/
# With this mark it does not look for updates.
RUN cd /opt/hermes/venv/lib/python3*/site-packages && echo docker >.install_method
# Its shell tool needs bash. This one comes last on the PATH, for images that have none.
RUN cp /bin/bash-static /opt/hermes/bin/bash

FROM ${BASE_IMAGE}
COPY --from=fetch /opt/hermes /opt/hermes
ENV PATH=${PATH}:/opt/hermes/bin
ENTRYPOINT []
CMD ["sh"]
