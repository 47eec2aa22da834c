"""Talks to the provider, through authlib. Importing this is slow, so it happens at the first sign-in.

authlib does discovery and the code flow with PKCE, and checks the ID token's signature, issuer, audience, expiry and
nonce. Only public-key signatures count. The keys are fetched at each sign-in, so a rotation needs nothing. The tests
use a stand-in, since oidc-provider-mock needs an older authlib.
"""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App

from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.team import Oidc
from terret.gateway.oidc.people import groups_in

_SECONDS = 10
# With "none" or a shared secret, an ID token would prove nothing.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]


async def authorization_url(settings: Oidc, redirect_uri: str, *, state: str, nonce: str, verifier: str) -> str:
    with _explained(settings):
        client = await _discover(settings)
        made = await client.create_authorization_url(redirect_uri, state=state, nonce=nonce, code_verifier=verifier)
        return str(made["url"])


async def claims_for(settings: Oidc, redirect_uri: str, code: str, *, nonce: str, verifier: str) -> dict[str, Any]:
    with _explained(settings):
        client = await _discover(settings)
        token = await client.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
        if not (claims := await client.parse_id_token(token, nonce)) or not claims["sub"]:
            raise TerretError(Kind.UNAUTHENTICATED, "The provider sent no ID token that names you.")
        wants_groups = any(settings.groups.values()) and groups_in(claims, settings.groups_claim) is None
        if (wants_groups or not claims.keys() & {"preferred_username", "email"}) and (
            "userinfo_endpoint" in client.server_metadata
        ):
            # Some providers keep their ID tokens small. With `userinfo` beside it, authlib compares the subjects.
            return {**await client.userinfo(token={**token, "userinfo": claims}), **claims}
        return dict(claims)


async def _discover(settings: Oidc) -> StarletteOAuth2App:
    """Nothing is kept from one sign-in to the next, so a new signing key counts at once and a withdrawn one never."""
    assert settings.issuer
    secret = os.environ.get(settings.client_secret_env, "").strip()
    if not secret and "client_secret_env" in settings.model_fields_set:
        raise TerretError(Kind.CONFLICT, "The variable that oidc.client_secret_env names is not set for the gateway.")
    client = StarletteOAuth2App(
        StarletteIntegration("oidc"),
        client_id=settings.client_id,
        client_secret=secret or None,
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
            "code_challenge_method": "S256",
            "timeout": _SECONDS,
            "verify": _trusting(settings.ca_file),
        },
    )
    metadata = await client.load_server_metadata()
    offered = metadata.get("id_token_signing_alg_values_supported") or ()
    metadata["id_token_signing_alg_values_supported"] = [name for name in _ALGORITHMS if name in offered] or ["RS256"]
    methods = metadata.get("token_endpoint_auth_methods_supported") or ()
    if secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


@lru_cache(maxsize=1)
def _trusting(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise TerretError(Kind.CONFLICT, f"oidc.ca_file cannot be read: {error.strerror}.") from None
    return context


@contextmanager
def _explained(settings: Oidc) -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise TerretError(Kind.UNAUTHENTICATED, f"The provider's answer was not accepted: {error}") from None
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        raise TerretError(Kind.PROVIDER, f"The provider answered {status} at {error.request.url.path}.") from None
    except httpx2.HTTPError as error:
        raise TerretError(Kind.PROVIDER, f"{settings.issuer} cannot be reached: {error or 'no answer'}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
        raise TerretError(Kind.PROVIDER, f"{settings.issuer} does not answer as OIDC says ({error}).") from None
