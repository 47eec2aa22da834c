ALTER TABLE outcomes DROP CONSTRAINT outcomes_signal_check, ADD CONSTRAINT outcomes_signal_check CHECK (signal IN (
    'good', 'bad', 'check_passed', 'check_failed', 'undone', 'failed', 'ungrounded', 'malformed', 'completed', 'none'
));
