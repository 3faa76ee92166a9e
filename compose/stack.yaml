# The dispatcher and its dashboard as a Swarm stack, on the one manager that has the home. See docs/scaling.md.
# It starts the links to the other nodes itself.
version: "3.9"

services:
  dispatcher:
    image: ${KANBAN_IMAGE:-kanban-docker}
    init: true
    stop_grace_period: 30s
    environment:
      DOCKER_HOST: unix:///var/run/docker.sock
      KANBAN_HOME: &home ${KANBAN_HOME:-/srv/kanban}
      KANBAN_REPOS: &repos ${KANBAN_REPOS:-/srv/kanban-repos}
      KANBAN_USER: ${KANBAN_USER:-}
      KANBAN_LISTEN: 0.0.0.0:8443
      KANBAN_PUBLIC_URL: ${KANBAN_PUBLIC_URL:-https://localhost:8443}
      KANBAN_SWARM_REGISTRY: ${KANBAN_SWARM_REGISTRY:-}
    secrets:
      - keys
    ports:
      - { target: 8443, published: 8443, mode: host }
    volumes:
      # On a manager, whoever holds this socket is root on every node. Workers never get it.
      - ${KANBAN_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - { type: bind, source: *home, target: *home }
      - { type: bind, source: *repos, target: *repos }
      - { type: tmpfs, target: /tmp }
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    deploy:
      replicas: 1
      placement:
        constraints: [node.role == manager, node.labels.kanban-docker == home]
      restart_policy: { condition: any, delay: 5s }

secrets:
  keys:
    external: true
    name: kanban-docker-keys
