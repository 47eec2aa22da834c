# One image for every service and for the `terret` command. From the repository's root:
#   docker build --file deploy/Dockerfile --tag terret:0.1.0 .
FROM node:24-trixie-slim AS node

FROM python:3.11-slim-trixie AS base
# After the first three lines, which Terret itself needs, come the tools that the model's commands can count on.
RUN apt-get update && apt-get install --yes --no-install-recommends \
      tini bubblewrap \
      git openssh-client ca-certificates \
      ripgrep \
      build-essential pkg-config curl jq less procps unzip xz-utils zip \
    && rm -rf /var/lib/apt/lists/* \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/include/node /usr/local/include/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
ENV TERRET_CACHE=/opt/terret-cache

FROM base AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/build && /opt/build/bin/pip install --no-cache-dir --no-compile --require-hashes -r requirements.lock
COPY . .
# The wheel holds the generated code and the dashboard. Of the lock, only what it needs is installed.
RUN /opt/build/bin/python -m hatchling build --target wheel \
    && python -m venv --without-pip /opt/terret \
    && /opt/build/bin/uv pip install --no-cache --python /opt/terret --compile-bytecode --constraint requirements.lock dist/*.whl
RUN /opt/terret/bin/python -m terret.launcher.embedder && chmod -R a+rX /opt/terret-cache

FROM base
COPY --from=build /opt/terret /opt/terret
COPY --from=build /opt/terret-cache /opt/terret-cache
# The compose file gives the ids of the projects folder's owner. git and ssh need them to have a name.
ARG USER_ID=10001
ARG GROUP_ID=10001
RUN groupadd --non-unique --gid "$GROUP_ID" terret \
    && useradd --non-unique --no-log-init --uid "$USER_ID" --gid "$GROUP_ID" --create-home --shell /bin/bash terret \
    && install --directory --owner "$USER_ID" --group "$GROUP_ID" /var/lib/terret
USER $USER_ID:$GROUP_ID
# Without OPENBLAS_NUM_THREADS, numpy's pool of threads would spin on every core of the node.
ENV PATH=/opt/terret/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/home/terret \
    OPENBLAS_NUM_THREADS=1 \
    TERRET_HOME=/var/lib/terret/home \
    TERRET_WORKSPACE_ROOT=/var/lib/terret/workspaces \
    TERRET_CONFIG=/etc/terret/config.toml \
    TERRET_SHELL_VARIABLES='{"LANG": "C.UTF-8", "USER": "terret"}'
EXPOSE 7410 7411
ENTRYPOINT ["tini", "--"]
CMD ["terret", "--help"]
