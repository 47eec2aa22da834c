-- The last upload of each file. `holder` and `held_until` are intake/leases.py's, here and in feeds.
CREATE TABLE uploads (
    -- As in origins.
    name bytea PRIMARY KEY,
    owner text NOT NULL,
    origin text NOT NULL,
    path text NOT NULL,
    sha256 text NOT NULL,
    local_only boolean NOT NULL,
    -- A UploadChange.
    change smallint NOT NULL,
    reason text NOT NULL DEFAULT '',
    -- Only while it waits.
    data bytea,
    -- How much of a worker's turn it takes, from 1 to 100.
    weight smallint NOT NULL,
    attempts smallint NOT NULL DEFAULT 0,
    sent_at timestamptz NOT NULL DEFAULT now(),
    -- The row goes when its document does, so that the file can be added again.
    kept_as bytea REFERENCES origins (name) ON DELETE CASCADE,
    holder text,
    held_until timestamptz NOT NULL DEFAULT 'epoch'
);

CREATE INDEX ON uploads (sent_at) WHERE data IS NOT NULL;
CREATE INDEX ON uploads (owner, change, name);
CREATE INDEX ON uploads (holder) WHERE holder IS NOT NULL;
CREATE INDEX ON uploads (kept_as);
CREATE INDEX ON uploads USING hash ((origin || '/' || path));

CREATE TABLE feed_topics (owner text PRIMARY KEY, topics text[] NOT NULL, threshold float8 NOT NULL);

CREATE TABLE feeds (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    -- An address, or `arxiv:` and a query.
    url text NOT NULL,
    title text NOT NULL DEFAULT '',
    every_minutes integer NOT NULL,
    keep_all boolean NOT NULL,
    etag text NOT NULL DEFAULT '',
    last_modified text NOT NULL DEFAULT '',
    polled_at timestamptz,
    next_poll_at timestamptz NOT NULL DEFAULT now(),
    new_items integer NOT NULL DEFAULT 0,
    -- In a row.
    failures integer NOT NULL DEFAULT 0,
    problem text NOT NULL DEFAULT '',
    -- Goes up when the topics, the threshold or `keep_all` change.
    terms integer NOT NULL DEFAULT 1,
    -- It may have items that are not ranked on these terms.
    unranked boolean NOT NULL DEFAULT false,
    holder text,
    held_until timestamptz NOT NULL DEFAULT 'epoch'
);

CREATE UNIQUE INDEX ON feeds (owner, md5(url));

CREATE TABLE feed_items (
    id text COLLATE "C" PRIMARY KEY,
    feed_id text COLLATE "C" NOT NULL REFERENCES feeds ON DELETE CASCADE,
    -- An item was seen before if either of these was.
    key text NOT NULL,
    digest text NOT NULL,
    source_id text NOT NULL,
    work bytea NOT NULL,
    body text NOT NULL,
    -- When the feed last had it, to within a day.
    seen_at timestamptz NOT NULL DEFAULT now(),
    -- Those on which it was ranked, or 0.
    terms integer NOT NULL DEFAULT 0,
    score float8 NOT NULL DEFAULT 0,
    topic text NOT NULL DEFAULT '',
    -- The name of its origin. It stays when the document is deleted, so that the item does not come back.
    kept_as bytea,
    UNIQUE (feed_id, key)
);
