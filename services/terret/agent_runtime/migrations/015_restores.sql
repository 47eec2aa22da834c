-- It was at work when the backup that it came from was made, so it is ended rather than taken up again.
ALTER TABLE runs ADD restored boolean NOT NULL DEFAULT false;
