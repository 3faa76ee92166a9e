# A reviewer that needs no model: it looks for mistakes that are mistakes in any project.
ARG BASE_IMAGE=kanban-docker-worker
FROM ${BASE_IMAGE}
COPY review.py /opt/review.py
# Isolated, so that no file in the work under review can stand in for a module.
CMD ["python3", "-I", "/opt/review.py"]
