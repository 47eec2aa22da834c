CREATE TABLE hooks (
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- terret.v1.Hook
    hook bytea NOT NULL,
    -- They run in this order.
    position bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (owner, name)
);

CREATE TABLE slash_commands (
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (owner, name)
);
