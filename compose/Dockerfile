# The dispatcher and its dashboard. The context is the top of the repository.
ARG BASE_IMAGE=python:3.15-slim-bookworm
FROM ${BASE_IMAGE}

# Under sudo the default home is in /root, which the operator's uid must be able to enter.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssl \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/kanban \
    && chmod 755 /root

# Libraries first, so that a change to our code does not fetch them again.
COPY pyproject.toml constraints.txt /src/
RUN cd /src \
    && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >needs.txt \
    && /opt/kanban/bin/pip install --quiet --no-cache-dir --constraint constraints.txt --requirement needs.txt

COPY . /src/
RUN /opt/kanban/bin/pip install --quiet --no-cache-dir --no-deps /src \
    && install -m 755 /src/compose/entrypoint.sh /usr/local/bin/kanban-docker

ENV LANG=C.UTF-8
ENTRYPOINT ["kanban-docker"]
CMD ["--start"]
