# Any base will do that has Python 3.11 or later with its venv module, and ssh or apt-get.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# For a build from a folder of wheels, with no network.
ARG PIP_NO_INDEX=0
ARG PIP_FIND_LINKS=
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt requirements-dev.txt ./
RUN python3 -m venv /opt/tools \
 && /opt/tools/bin/pip install --constraint requirements-dev.txt hatchling \
 && python3 -m venv --without-pip /opt/gpu-watchdog \
 && /opt/tools/bin/pip --python /opt/gpu-watchdog/bin/python install --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY watchdog/ watchdog/
RUN /opt/tools/bin/hatchling build --target wheel \
 && /opt/tools/bin/pip --python /opt/gpu-watchdog/bin/python install --no-deps dist/*.whl

FROM ${BASE}
ARG PIP_NO_INDEX=0
# The daemon asks ssh to read the ssh config. A build with no network may go without, as `doctor` then says.
RUN command -v ssh \
 || { apt-get update && apt-get install -y --no-install-recommends openssh-client && rm -rf /var/lib/apt/lists/*; } \
 || [ "$PIP_NO_INDEX" != 0 ]
# ssh refuses to run for a uid that has no name.
RUN echo 'gpu-watchdog:x:10001:10001::/var/lib/gpu-watchdog:/bin/sh' >>/etc/passwd \
 && echo 'gpu-watchdog:x:10001:' >>/etc/group
COPY --from=build /opt/gpu-watchdog /opt/gpu-watchdog
# Sticky and open to all, like /tmp, so that any --user can keep its state. The database itself is private.
RUN mkdir -m 1777 /var/lib/gpu-watchdog
ENV PATH=/opt/gpu-watchdog/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/var/lib/gpu-watchdog \
    STATE_DIRECTORY=/var/lib/gpu-watchdog \
    PYTHONDONTWRITEBYTECODE=1
VOLUME /var/lib/gpu-watchdog
WORKDIR /var/lib/gpu-watchdog
USER 10001:10001
HEALTHCHECK --interval=60s --timeout=10s --start-period=2m CMD ["gpu-watchdog", "health"]
ENTRYPOINT ["gpu-watchdog"]
CMD ["run"]
