"""What a user wants from their feeds, and how near an item comes to it.

An item's score is the best over the topics of 0.75 times the cosine of their embeddings, plus 0.25 times the square of
the share of the topic's words that it has. The weights and the default threshold were not fitted to labelled data.
"""

import math
from dataclasses import dataclass
from typing import Any

from terret.foundation.db import Pool
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import Kind, TerretError
from terret.foundation.vectors import keywords
from terret.research.intake.reading import tidy
from terret.v1 import research_feeds_pb2 as pb

DEFAULT_THRESHOLD = 0.3
MAX_TOPICS = 100
MAX_TOPIC_CHARACTERS = 1000
# The model knows few names, so a topic's own words count too.
_WORDS_WEIGHT = 0.25


async def topics_of(pool: Pool, owner: str) -> pb.Topics:
    row = await pool.fetchrow("SELECT topics, threshold FROM feed_topics WHERE owner = $1", owner)
    return pb.Topics(**row) if row else pb.Topics(threshold=DEFAULT_THRESHOLD)


async def set_topics(pool: Pool, owner: str, request: pb.SetTopicsRequest) -> pb.Topics:
    if len(request.topics) > MAX_TOPICS or any(len(topic) > MAX_TOPIC_CHARACTERS for topic in request.topics):
        raise TerretError(
            Kind.INVALID, f"Give at most {MAX_TOPICS} topics, of at most {MAX_TOPIC_CHARACTERS:,} characters each."
        )
    if not 0 <= request.threshold <= 1:
        raise TerretError(Kind.INVALID, "The threshold must be from 0 to 1.")
    lines = (" ".join(tidy(topic).split()) for topic in request.topics)
    topics = list({line.casefold(): line for line in lines if line}.values())
    row = await pool.fetchrow(
        """
        WITH again AS (UPDATE feeds SET terms = terms + 1, unranked = true WHERE owner = $1)
        INSERT INTO feed_topics AS was VALUES ($1, $2, coalesce($3, $4::float8))
        ON CONFLICT (owner) DO UPDATE SET topics = $2, threshold = coalesce($3, was.threshold)
        RETURNING topics, threshold
        """,
        *(owner, topics, request.threshold if request.HasField("threshold") else None, DEFAULT_THRESHOLD),
    )
    assert row
    return pb.Topics(**row)


@dataclass(frozen=True)
class Profile:
    """A text as it is compared."""

    text: str
    words: frozenset[int]
    # None while there is no embedding model.
    vector: Any


async def profile(embedder: Embedder, text: str) -> Profile:
    return Profile(text, frozenset(keywords.of_query(text).indices), await embedder.embed(text))


def score(topic: Profile, item: Profile) -> float:
    """From 0 to 1. It does not depend on other items, so a threshold means the same in every poll."""
    words = math.pow(len(topic.words & item.words) / max(len(topic.words), 1), 2)
    if topic.vector is None or item.vector is None:
        return round(words, 4)
    meaning = min(max(float(topic.vector @ item.vector), 0), 1)
    return round((1 - _WORDS_WEIGHT) * meaning + _WORDS_WEIGHT * words, 4)
