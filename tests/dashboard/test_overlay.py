"""The evidence behind a choice, in the route view and the chat."""

import secrets

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.planted import Planted, probe


@pytest.mark.slow
async def test_the_route_view_and_the_chat_name_the_trait_that_moved_a_choice(
    open_page, person, config_file, workspace
):
    usual, spare = (f"{name}-{secrets.token_hex(2)}" for name in ("usual", "spare"))
    with Planted(refusals=1) as refusing, Planted(broken_json=0.5) as willing:
        added = refusing.config(usual, strength=1.0) + willing.config(spare, strength=0.9)
        config_file.write_text(f"{config_file.read_text()}{added}\n[atlas]\ntrial_share = 0.0\n")
        await probe(person, f"{usual}/planted", probes=["refusal"], samples=30)
        await probe(person, f"{spare}/planted", probes=["json_mode"], samples=20)
        run = (await person.run(workspace, "Explain how tides work", model="auto"))[0]

        page = await open_page("/models/route?model=auto&json=1", **PHONE)
        await page.get_by_label("Prompt").fill("Explain how tides work")
        await page.get_by_role("button", name="Explain", exact=True).click()
        effects = page.get_by_role("list", name="Measured traits").get_by_role("listitem")
        await expect(effects.filter(has_text=usual)).to_contain_text("Ruled out: harmless_refusal_rate is")
        await expect(effects.filter(has_text=spare)).to_contain_text("In shadow")
        await assert_accessible(page)

        page = await open_page(f"/chat/{run['session_id']}")
        await expect(
            page.get_by_text(f"{usual}/planted would have had it. Ruled out: harmless_refusal")
        ).to_be_visible()
