ALTER TABLE sessions
    -- Why it is local-only, for the user.
    ADD local_only_reason text NOT NULL DEFAULT '',
    -- A digest of the privacy patterns that its whole log has been searched for.
    ADD screened text NOT NULL DEFAULT '';
