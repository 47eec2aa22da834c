"""What a call costs, and the most that it can."""

from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.router.prices import FlatPrices, PublishedPrices, TieredPrices
from terret.v1.common_pb2 import Usage

TIERED = TieredPrices(FlatPrices(2, 10, 0.2, 2.5), [(200_000, FlatPrices(4, 15, 0.4, 5))])
PUBLISHED = [
    ("anthropic", "claude-sonnet-4-5"),
    ("deepseek", "deepseek-chat"),
    ("google", "gemini-2.5-pro"),
    ("openai", "o3"),
]


def test_cache_reads_and_writes_have_prices_of_their_own():
    usage = Usage(input_tokens=1000, cached_tokens=600, cache_write_tokens=300, output_tokens=100)
    assert TIERED.cost(usage) * 1e6 == pytest.approx(100 * 2 + 600 * 0.2 + 300 * 2.5 + 100 * 10)
    assert FlatPrices(2, 10).cost(usage) * 1e6 == pytest.approx(3000)
    claude = PublishedPrices(*PUBLISHED[0])
    assert (claude.input, claude.cached, claude.cache_write) == (3, 0.3, 3.75)
    assert claude.cost(usage) * 1e6 == pytest.approx(100 * 3 + 600 * 0.3 + 300 * 3.75 + 100 * 15)


def test_a_long_prompt_puts_the_whole_call_in_the_higher_tier():
    assert TIERED.cost(Usage(input_tokens=300_000, output_tokens=1000)) == pytest.approx(1.2 + 0.015)
    assert TIERED.most(1000, 0) == pytest.approx(0.0025)


def test_a_price_that_has_been_replaced_does_not_raise_the_bound():
    o3 = PublishedPrices("openai", "o3")
    assert o3.most(1000, 1000) == pytest.approx(o3.cost(Usage(input_tokens=1000, output_tokens=1000)))


@settings(max_examples=40)
@given(st.integers(0, 400_000), st.integers(0, 50_000), st.floats(0, 1), st.floats(0, 1), st.integers(0, 23))
def test_no_call_costs_more_than_the_bound(sent, received, read, written, hours):
    cached = int(sent * read)
    fresh = int((sent - cached) * written)
    usage = Usage(input_tokens=sent, output_tokens=received, cached_tokens=cached, cache_write_tokens=fresh)
    assert 0 <= TIERED.cost(usage) <= TIERED.most(sent, received) + 1e-12
    theirs = genai_prices.Usage(
        input_tokens=sent, output_tokens=received, cache_read_tokens=cached, cache_write_tokens=fresh
    )
    later = datetime.now(UTC) + timedelta(hours=hours)
    for price_list, model in PUBLISHED:
        billed = genai_prices.calc_price(theirs, model, provider_id=price_list, genai_request_timestamp=later)
        assert float(billed.total_price) <= PublishedPrices(price_list, model).most(sent, received) + 1e-12
