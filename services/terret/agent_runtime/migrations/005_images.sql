-- Images as models get them. The id is a digest of the content, so an owner has each once.
CREATE TABLE images (
    owner text NOT NULL,
    id text COLLATE "C" NOT NULL,
    local_only boolean NOT NULL,
    media_type text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (owner, id)
);

-- They are compressed already.
ALTER TABLE images ALTER content SET STORAGE EXTERNAL;

-- An image goes with the last session that has it.
CREATE TABLE session_images (
    session_id text COLLATE "C" NOT NULL REFERENCES sessions ON DELETE CASCADE,
    owner text NOT NULL,
    local_only boolean NOT NULL,
    image_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (session_id, image_id),
    FOREIGN KEY (owner, image_id) REFERENCES images
);

CREATE INDEX ON session_images (owner, image_id);
