-- Run at the end of a restore. Work that was under way went on after the backup was made, so it must not go on again.

-- Only a run that waits for a person is left as it is. One whose answer had been given was as good as at work.
UPDATE agent_runtime.runs SET restored = true, status = 'queued'
WHERE finished_at IS NULL AND (
    status <> 'waiting' OR id IN (
        SELECT run_id FROM approval.approvals
        WHERE position > (SELECT position FROM agent_runtime.cursors WHERE source = 'decisions')
    )
);

-- So was one that waited for something other than a person, unless all that it waited for are agents that do.
UPDATE agent_runtime.runs parked SET restored = true, status = 'queued'
WHERE status = 'waiting' AND waiting_for <> ''
  AND NOT EXISTS (SELECT FROM agent_runtime.runs WHERE parent_run_id = parked.id AND finished_at IS NULL);
WITH RECURSIVE above (id) AS (
    SELECT parent_run_id FROM agent_runtime.runs WHERE restored AND finished_at IS NULL
    UNION SELECT parent_run_id FROM agent_runtime.runs JOIN above USING (id)
)
UPDATE agent_runtime.runs SET restored = true, status = 'queued' WHERE finished_at IS NULL AND id IN (SELECT id FROM above);

-- A request gets its whole time again. Were it to expire at once, its run would go on with nobody watching.
UPDATE approval.approvals SET expires_at = greatest(expires_at, now() + (expires_at - created_at))
WHERE status = 'pending' AND expires_at IS NOT NULL;

-- For the same reason, a question that was to go unanswered now waits for its answer.
UPDATE approval.needs SET proceeds = false WHERE proceeds AND closed_at IS NULL;

-- A backup does not hold trials' copies.
UPDATE skill.trials SET stopped = true WHERE finished_at IS NULL;
UPDATE agent_runtime.attempts SET stopped = true WHERE result IS NULL;

-- A merge must not write to the workspace again. Its changes are still in its clone.
UPDATE agent_runtime.clones SET pending = NULL, pending_in = NULL, next_base = '' WHERE pending_in = 'workspace';

-- A task that was waiting may have been done since.
UPDATE agent_runtime.tasks
SET status = 'failed', finished_at = now(), due = 'close', approval_id = NULL, decision = NULL, leaving = '',
    reason = 'Terret was restored from a backup made before it finished. See whether it was done since, or retry it.'
WHERE finished_at IS NULL;
UPDATE agent_runtime.runs SET restored = true, status = 'queued' WHERE finished_at IS NULL AND task_id <> '';
UPDATE agent_runtime.team_messages SET status = 'undelivered' WHERE status = 'waiting' AND task_id IS NOT NULL;

-- A clone, an update or a removal changes only Terret's own folder, and is taken up again.
UPDATE agent_runtime.workspace_tasks
SET status = 'failed', note = 'Terret was restored from a backup made during this push. See whether the branch arrived.'
WHERE kind = 'push' AND status = 'working';

-- A probe would spend again. 4 is PROBE_STATUS_CANCELLED.
UPDATE scientia_atlas.probes
SET status = 4, finished_at = now(), notes = array_append(notes, 'Terret was restored from a backup made during it.')
WHERE finished_at IS NULL AND NOT closing;

-- Any edition may have been published since, so each delivery needs new approvals, and then looks before it sends.
INSERT INTO scientia_atlas.restores VALUES (now());
UPDATE scientia_atlas.publications SET status = 'void', problem = 'Terret was restored from a backup since.'
WHERE status <> 'void';
UPDATE scientia_atlas.deliveries
SET status = 'stopped', risked_at = coalesce(risked_at, 'epoch'),
    problem = 'Terret was restored from a backup, and this may have been sent since. Publishing again looks first.'
WHERE status NOT IN ('delivered', 'unknown');
