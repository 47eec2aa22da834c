"""Postgres, Redis and NATS in containers, where a Docker engine answers."""

import secrets
from contextlib import contextmanager

import docker
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy


def docker_answers():
    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


def _container(image, port, ready, **options):
    return DockerContainer(image, ports=[port], **options).waiting_for(LogMessageWaitStrategy(ready))


@contextmanager
def servers_config():
    """Gives a [servers] table for the containers, or nothing, which leaves the servers to the launcher."""
    if not docker_answers():
        yield ""
        return
    secret = secrets.token_hex(16)
    with (
        # The image first starts a server that has no TCP port.
        _container("postgres:18", 5432, "listening on IPv4", env={"POSTGRES_PASSWORD": secret}) as postgres,
        _container("redis:8", 6379, "Ready to accept", command=f"--requirepass {secret}") as redis,
        _container("nats:2", 4222, "Server is ready", command=f"-js --user terret --pass {secret}") as nats,
    ):

        def address(container, port):
            return f"{container.get_container_host_ip()}:{container.get_exposed_port(port)}"

        yield f"""
[servers]
postgres_url = "postgresql://postgres:{secret}@{address(postgres, 5432)}/postgres"
redis_url = "redis://:{secret}@{address(redis, 6379)}"
nats_url = "nats://terret:{secret}@{address(nats, 4222)}"
"""
