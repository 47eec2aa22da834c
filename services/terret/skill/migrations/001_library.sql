-- Numbers commit in order, because whoever changes the library holds one lock until the commit. So a reader of
-- `changed > cursor` misses nothing.
CREATE SEQUENCE skill_changes;

CREATE TABLE skills (
    id text COLLATE "C" PRIMARY KEY,
    -- Of a team skill, the admin who added it.
    owner text NOT NULL,
    local_only boolean NOT NULL,
    scope text NOT NULL CHECK (scope IN ('workspace', 'user', 'team')),
    -- Whose library it is in. The team's has no name.
    keeper text NOT NULL GENERATED ALWAYS AS (CASE scope WHEN 'team' THEN '' ELSE owner END) STORED,
    workspace_id text COLLATE "C" NOT NULL,
    origin text NOT NULL CHECK (origin IN ('added', 'synced', 'mined')),
    -- Which of its owner's homes a synced skill is in.
    machine text NOT NULL,
    source text NOT NULL,
    name text NOT NULL,
    -- The version in use. Empty where there is none.
    digest text NOT NULL,
    -- Why it is skipped.
    problem text NOT NULL,
    warnings text[] NOT NULL,
    -- For a synced skill, its folder's stamp. For an added one, the last upload that held it.
    stamp text NOT NULL,
    -- The version that was last read from its source.
    source_digest text NOT NULL,
    -- The row stays, so that readers learn of it, and a folder that comes back has its history.
    removed boolean NOT NULL DEFAULT false,
    -- A person removed it, and its folder is still there.
    dismissed boolean NOT NULL DEFAULT false,
    changed bigint NOT NULL UNIQUE DEFAULT nextval('skill_changes'),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON skills (keeper, changed);
CREATE INDEX ON skills (keeper, name);
CREATE INDEX ON skills (keeper, source);
CREATE INDEX ON skills (keeper, workspace_id, machine) WHERE origin = 'synced';

-- Versions and their files have the owner and the label of their skill.
CREATE TABLE skill_versions (
    skill_id text COLLATE "C" NOT NULL REFERENCES skills,
    digest text NOT NULL,
    name text NOT NULL,
    description text NOT NULL,
    body text NOT NULL,
    -- The rest of the front matter.
    fields json NOT NULL,
    by_name_only boolean NOT NULL,
    warnings text[] NOT NULL,
    source text NOT NULL,
    -- The user's answer for a workspace's skill. NULL until there is one.
    trusted boolean,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (skill_id, digest)
);

-- A file that several versions share is stored once.
CREATE TABLE skill_blobs (
    skill_id text COLLATE "C" NOT NULL REFERENCES skills,
    sha256 bytea NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (skill_id, sha256)
);

CREATE TABLE skill_files (
    skill_id text COLLATE "C" NOT NULL,
    digest text NOT NULL,
    path text COLLATE "C" NOT NULL,
    executable boolean NOT NULL,
    sha256 bytea NOT NULL,
    PRIMARY KEY (skill_id, digest, path),
    FOREIGN KEY (skill_id, digest) REFERENCES skill_versions ON DELETE CASCADE
);

-- Each user's own, also for a team skill.
CREATE TABLE skill_choices (
    skill_id text COLLATE "C" NOT NULL REFERENCES skills,
    owner text NOT NULL,
    pinned boolean NOT NULL,
    disabled boolean NOT NULL,
    PRIMARY KEY (skill_id, owner)
);
