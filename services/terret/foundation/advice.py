"""What an error tells its reader to run, which depends on what started the services."""

from terret.foundation import wiring


def status() -> str:
    """A command that shows what is down."""
    commands = {"compose": "`docker compose ps`", "kubernetes": "`kubectl get pods`"}
    return commands.get(wiring.deployment(), "`terret doctor`")


def logs(service: str = "") -> str:
    match wiring.deployment():
        case "compose":
            command = f"docker compose logs {service}"
        case "kubernetes":
            label = f"component={service}" if service else "name=terret"
            command = f"kubectl logs -l app.kubernetes.io/{label}"
        case _:
            command = f"terret logs {service}"
    return f"`{command.strip()}`"


def restart() -> str:
    """A command after which the services have the present variables."""
    commands = {"compose": "`docker compose up -d`", "kubernetes": "`kubectl rollout restart deployment`"}
    return commands.get(wiring.deployment(), "`terret restart`")


def pull(model: str = "") -> str:
    """A command that gets a local model."""
    if wiring.deployment():
        return f"`ollama pull {model or 'NAME'}` on your Ollama server"
    return f"`{f'terret models pull {model}'.strip()}`"


def add_provider() -> str:
    return "`terret models add`" if wiring.deployment() else "`terret key`"
