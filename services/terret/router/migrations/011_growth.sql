-- An owner's totals come from this alone, in which equal keys are stored once.
CREATE INDEX outcomes_by_signal ON outcomes (owner, model, signal);
