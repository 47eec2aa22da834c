-- See foundation/shares.py. A share has the label of its skill.
CREATE TABLE shares (
    subject_id text COLLATE "C" NOT NULL REFERENCES skills,
    grantee text NOT NULL,
    owner text NOT NULL,
    id text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject_id, grantee)
);

CREATE INDEX ON shares (grantee);
CREATE INDEX ON shares (owner);

-- A skill that has a version of another user's, taken while that was shared.
CREATE TABLE skill_copies (
    original_id text COLLATE "C" NOT NULL REFERENCES skills,
    copy_id text COLLATE "C" NOT NULL REFERENCES skills,
    PRIMARY KEY (original_id, copy_id)
);

-- The label reaches copies, and theirs, whichever statement sets it. All of those hold the library's lock.
CREATE FUNCTION label_copies() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE skills SET local_only = true, changed = nextval('skill_changes')
    WHERE NOT local_only AND id IN (SELECT copy_id FROM skill_copies WHERE original_id = NEW.id);
    RETURN NULL;
END
$$;

CREATE TRIGGER label_copies AFTER UPDATE OF local_only ON skills FOR EACH ROW
    WHEN (NEW.local_only AND NOT OLD.local_only) EXECUTE FUNCTION label_copies();
