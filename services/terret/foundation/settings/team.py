"""Settings that only a team needs."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from terret.foundation.settings.values import HttpUrl, Section, VariableName, absolute, named_host


def _model_pattern(value: str) -> str:
    if not re.fullmatch(r"[^\s,]{1,300}", value := value.strip()):
        raise ValueError("must be one name or pattern, such as lab/coder or lab/*, of at most 300 characters")
    if "/" not in value and "*" not in value:
        raise ValueError("would match no model: a name has its provider, as in lab/coder, lab/* or */coder")
    return value


def _issuer(value: str) -> str:
    if urlsplit(value).scheme != "https" and urlsplit(value).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError("must start with https://, unless the provider is on this machine")
    if "/.well-known/" in value:
        raise ValueError("must be the issuer itself, without /.well-known/ and what follows")
    return value


class Oidc(Section):
    """Single sign-on through an OpenID Connect provider. Groups are matched exactly, and the strongest role wins."""

    issuer: Annotated[HttpUrl, AfterValidator(_issuer)] | None = Field(
        None,
        title="Issuer",
        description="The OpenID Connect provider through which people sign in. It needs HTTPS unless it is on "
        "loopback.",
    )
    client_id: str = Field("", title="Client id", description="By which the provider knows Terret.")
    client_secret_env: VariableName = Field(
        "TERRET_OIDC_CLIENT_SECRET",
        title="Client secret",
        description="The variable that holds the client's secret. If the default one is unset, Terret is a public "
        "client.",
    )
    name: str = Field("single sign-on", title="Name", description="The sign-in page offers to continue with this name.")
    scopes: list[str] = Field(
        ["profile", "email"],
        title="Scopes",
        description="Asked for besides `openid`. Some providers, such as Okta, need `groups`.",
    )
    groups_claim: str = Field(
        "groups",
        title="Groups claim",
        description="The claim that lists a person's groups, in the ID token or else in userinfo. Dots reach into "
        "it, as in `realm_access.roles`.",
    )
    admin_groups: list[str] = Field([], title="Admins' groups", description="Their members are admins.")
    approver_groups: list[str] = Field([], title="Approvers' groups", description="Their members are approvers.")
    member_groups: list[str] = Field([], title="Members' groups", description="Their members are members.")
    viewer_groups: list[str] = Field([], title="Viewers' groups", description="Their members are viewers.")
    default_role: Literal["viewer", "member", "approver"] | None = Field(
        None,
        title="Default role",
        description="For everyone whom the provider signs in and who is in none of the groups. Without it, they are "
        "turned away.",
    )
    browser_hours: float = Field(
        12, gt=0, le=720, title="Hours signed in", description="After this long, a browser must sign in again."
    )
    recheck_days: float = Field(
        14,
        gt=0,
        le=366,
        title="Days between sign-ins",
        description="A user's tokens pause when their last sign-in through the provider is this old.",
    )
    ca_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="Certificates", description="A PEM file that is trusted for the provider, besides the system's."
    )

    @property
    def groups(self) -> dict[str, list[str]]:
        """By role, strongest first."""
        return {role: getattr(self, f"{role}_groups") for role in ("admin", "approver", "member", "viewer")}

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.issuer and not self.client_id:
            raise ValueError("an issuer needs a client_id")
        if self.issuer and not (self.default_role or any(self.groups.values())):
            raise ValueError("nobody could sign in. Set member_groups or another list of groups, or default_role")
        return self


class Policy(Section):
    """Limits that hold for every user."""

    highest_mode: Literal["plan", "ask", "accept-edits", "accept-all"] = Field(
        "accept-all",
        title="Highest mode",
        description="No run goes past it, even one that is under way, and neither does a user's own allow rule.",
    )
    allowed_models: list[Annotated[str, AfterValidator(_model_pattern)]] = Field(
        [],
        max_length=1000,
        title="Allowed models",
        description="Names, where * stands for anything, such as lab/*. With none, every model is allowed.",
    )


class Webhook(Section):
    """Tells a team's chat of requests that wait."""

    url_env: VariableName = Field(
        "TERRET_WEBHOOK_URL",
        title="Webhook's URL",
        description="The variable that holds a chat's incoming hook. While it is empty, nothing is sent. A file of "
        "the variable's name in `$TERRET_HOME/keys` does as well, and needs no restart.",
    )
    secret_env: VariableName = Field(
        "TERRET_WEBHOOK_SECRET",
        title="Signing secret",
        description="The variable that holds the secret with which messages are signed.",
    )
    own_requests: bool = Field(
        False,
        title="Announce every request",
        description="Also tells of those that users decide for themselves, though never of what they ask.",
    )
    show_calls: bool = Field(
        False,
        title="Quote calls",
        description="The whole channel reads the command or path that needs approvers, unless it is local-only.",
    )


class Workspaces(Section):
    """Workspaces that the server clones from a git URL."""

    internal_hosts: list[Annotated[str, AfterValidator(named_host)]] = Field(
        [], title="Internal git hosts", description="Each `host` or `host:port` may have a private address."
    )
    ca_file: Annotated[str, AfterValidator(absolute)] | None = Field(
        None, title="Certificates", description="A PEM file that git trusts besides the system's."
    )
    per_user: int = Field(
        50, ge=0, title="Workspaces for each user", description="How many cloned workspaces one user may have."
    )
    size_mb: int = Field(2048, ge=1, title="Size", description="For a repository, and again for its files, in MiB.")
    timeout_seconds: float = Field(
        900, gt=0, le=24 * 3600, title="Time limit", description="For a clone, an update or a push."
    )
