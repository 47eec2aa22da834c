"""docs/reference/ must say what the code does."""

import re
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from starlette.routing import Route

from terret.foundation import wiring
from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.settings import FROM_VARIABLES
from terret.foundation.settings.serving import Gateway
from terret.gateway.edition_links import EditionViews
from terret.gateway.http import build_app
from terret.gateway.logins import Logins
from terret.gateway.oidc.routes import OidcRoutes
from terret.gateway.sign_in import SignIn
from terret.reference.__main__ import PAGES
from terret.reference.api import OTHER_ROUTES
from terret.reference.settings import sections
from terret.reference.variables import VARIABLES

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    # Compared apart from the assertion, which would spend seconds on a diff that nobody needs.
    current = (ROOT / "docs/reference" / name).read_text("utf-8") == PAGES[name]()

    assert current, "run `make generate`"


def test_every_table_and_setting_is_described():
    texts = {name: model.__doc__ for name, model, _ in sections()}
    texts |= {f"{name}.{key}": f.description for name, model, _ in sections() for key, f in model.model_fields.items()}

    assert "providers.models.context" in texts
    assert [key for key, text in texts.items() if not text] == []


def test_the_listed_variables_are_the_ones_in_use():
    source = [file for file in (ROOT / "services/terret").rglob("*.py") if file.parent.name != "reference"]
    used = {name for file in source for name in re.findall(r'"(TERRET_\w+)"', file.read_text("utf-8"))}
    used |= set(re.findall(r"\$\{(TERRET_\w+)", (ROOT / "docker-compose.yml").read_text("utf-8")))
    listed = {name for meanings in VARIABLES.values() for names in meanings for name in names.split()}

    assert {name for name in listed if name.startswith("TERRET_")} | set(FROM_VARIABLES) == used | {
        wiring.address_variable("<service>")
    }


def test_the_listed_routes_are_the_gateways():
    unused = MagicMock()
    routes = [*SignIn(unused, unused).table(), *OidcRoutes(unused).table(), *Logins(unused, unused).routes()]
    app = build_app(unused, unused, unused, unused, [*routes, EditionViews(unused, unused).route()], Gateway())

    served = {f"{m} {route.path_format}" for route in app.routes if isinstance(route, Route) for m in route.methods}
    served = {route for route in served if not route.startswith("HEAD ")} - {"GET /mcp", "DELETE /mcp"}

    assert served - {rpc.action.http for rpc in PUBLIC_RPCS} == set(OTHER_ROUTES)
