-- The total beside a page of documents comes from this alone, in which equal keys are stored once.
CREATE INDEX ON documents (owner, local_only);
