-- The webhook keeps these on `interruptions`.
ALTER TABLE approvals DROP notify_at, DROP notify_tries;
