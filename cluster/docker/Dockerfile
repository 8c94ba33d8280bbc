# From the repository's root: docker build -f cluster/docker/Dockerfile -t keyreel .
FROM python:3.14-slim
COPY pyproject.toml constraints.txt README.md /source/
COPY pipeline /source/pipeline
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3,cluster]" \
    && useradd --create-home --uid 1000 keyreel
COPY cluster/hosts /opt/keyreel
USER 1000
WORKDIR /home/keyreel
CMD ["keyreel", "--help"]
