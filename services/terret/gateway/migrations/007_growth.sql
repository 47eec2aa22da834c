CREATE INDEX ON audit (outcome, id) WHERE outcome <> 'ok';
-- For deleting a token.
CREATE INDEX ON browsers (token_id);
CREATE INDEX ON sign_in_codes (token_id);
