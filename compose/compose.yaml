# The dispatcher and its dashboard. Settings and keys go in .env, beside this file: see docs/deployment.md.
name: kanban-docker

services:
  dispatcher:
    build:
      context: ..
      dockerfile: compose/Dockerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    env_file:
      - path: ${KANBAN_ENV_FILE:-.env}
        required: false
    environment:
      HOME: ${HOME} # So that ~ in lanes.toml means what it does on the host.
      DOCKER_HOST: unix:///var/run/docker.sock
      KANBAN_HOME: &home ${KANBAN_HOME:-${HOME}/.kanban-docker}
      KANBAN_REPOS: &repos ${KANBAN_REPOS:-${HOME}/kanban-repos}
      KANBAN_USER: ${KANBAN_USER:-}
      KANBAN_LISTEN: 0.0.0.0:${KANBAN_PORT:-8443}
      KANBAN_PUBLIC_URL: ${KANBAN_PUBLIC_URL:-https://localhost:${KANBAN_PORT:-8443}}
    ports:
      - ${KANBAN_PUBLISH:-127.0.0.1}:${KANBAN_PORT:-8443}:${KANBAN_PORT:-8443}
    volumes:
      # Whoever holds this socket is root on the host. Workers never get it.
      - ${KANBAN_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      # The engine looks up a worker's mounts on the host, so each path must be the same on both sides.
      - { type: bind, source: *home, target: *home, bind: { create_host_path: true } }
      - { type: bind, source: *repos, target: *repos, bind: { create_host_path: true } }
    read_only: true
    tmpfs:
      - /tmp:mode=1777
    cap_drop: [ALL]
    # To become the operator or, as root, to hand workspaces to the workers' uid.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    security_opt:
      - no-new-privileges
      - label=disable # SELinux would refuse the socket and the host's folders.
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - |
          import http.client, ssl, sys
          own = http.client.HTTPSConnection("127.0.0.1", ${KANBAN_PORT:-8443}, context=ssl._create_unverified_context())
          own.request("GET", "/healthz")
          sys.exit(own.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 30s
    logging:
      driver: local
