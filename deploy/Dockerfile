FROM python:3.11.13-slim-bookworm AS build
COPY . /source
# No kernels are compiled here: they fit only the CPU that compiles them, so a container keeps its own in a volume.
ENV HATCH_BUILD_NO_HOOKS=1
RUN python -m venv /opt/oddflow \
    && /opt/oddflow/bin/pip install --no-cache-dir --constraint /source/deploy/constraints.txt '/source[cluster]'

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/oddflow /opt/oddflow
COPY deploy/make-secrets.sh /opt/oddflow/bin/make-secrets.sh
# Docker passes a capability to a user other than root only through a file that carries it.
# That file is a copy of the interpreter, so the ordinary one still starts where every capability is dropped.
RUN apt-get update && apt-get install --yes --no-install-recommends libcap2-bin && rm -rf /var/lib/apt/lists/*
RUN cp --dereference /opt/oddflow/bin/python /opt/oddflow/bin/python-capture \
    && setcap cap_net_raw=ep /opt/oddflow/bin/python-capture
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin oddflow \
    && install -d -o oddflow -g oddflow -m 0700 /var/lib/oddflow /var/cache/oddflow \
    && install -d -o oddflow -g oddflow -m 0750 /secrets/oddflow /secrets/grafana /secrets/postgres

USER 10001:10001
ENV PATH=/opt/oddflow/bin:$PATH NUMBA_CACHE_DIR=/var/cache/oddflow PYTHONUNBUFFERED=1
EXPOSE 8400
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/readyz', timeout=4)"]
ENTRYPOINT ["oddflow"]
CMD ["--help"]
