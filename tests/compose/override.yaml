# The tests' engine may have no bridge and no registry.
services:
  dispatcher:
    image: ${TEST_IMAGE}
    build:
      network: host
      args:
        BASE_IMAGE: ${TEST_BASE_IMAGE}
    network_mode: host
    ports: !reset []
    environment:
      KANBAN_LISTEN: 127.0.0.1:${KANBAN_PORT}
    healthcheck:
      interval: 1s
