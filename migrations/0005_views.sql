-- +goose Up

-- +goose StatementBegin
CREATE FUNCTION coroner.try_jsonb(document text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN ltrim(document, chr(65279))::jsonb; -- .NET writes a byte order mark
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END $$;
-- +goose StatementEnd
COMMENT ON FUNCTION coroner.try_jsonb IS 'The document as jsonb, or NULL if jsonb cannot hold it.';

-- Unless the function is parallel safe, no query of dead_letters runs in
-- parallel. Before PostgreSQL 17, one that catches errors cannot be.
-- +goose StatementBegin
DO $$
BEGIN
    IF current_setting('server_version_num')::integer >= 170000 THEN
        ALTER FUNCTION coroner.try_jsonb PARALLEL SAFE;
    END IF;
END $$;
-- +goose StatementEnd

-- The joins are outer joins on unique keys, so the planner drops those that a query does not use.
CREATE VIEW coroner.dead_letters AS
SELECT l.id, l.received_at, q.source, q.vhost, q.queue AS dlq,
       g.reason, g.origin_queue, l.origin_exchange, l.routing_key, l.died_at, l.death_count, l.looping,
       CASE WHEN p.implied > 0 THEN g.reason ELSE p.first_reason END AS first_reason,
       CASE WHEN p.implied > 0 THEN g.origin_queue ELSE p.first_queue END AS first_queue,
       CASE WHEN p.implied > 0 THEN g.reason ELSE p.last_reason END AS last_reason,
       CASE WHEN p.implied > 0 THEN g.origin_queue ELSE p.last_queue END AS last_queue,
       CASE WHEN p.implied > 0 THEN verdict.deaths
            ELSE coalesce(jsonb_path_query_array(p.headers, 'strict $."x-death"[*] ? (@.type() == "object")', silent => true), '[]')
       END AS deaths,
       l.message_id, l.correlation_id, l.message_type, p.content_type, p.framework, p.error_type, p.error_message,
       l.group_id, g.owner, l.route, l.state, l.attempt, l.parent_id, l.duplicate_of, l.last_error, l.caveat, l.erased_at,
       coalesce(p.headers, '{}') || CASE p.implied
           WHEN 1 THEN jsonb_build_object('x-death', verdict.deaths,
               'x-first-death-reason', g.reason, 'x-first-death-queue', g.origin_queue, 'x-first-death-exchange', l.origin_exchange)
           WHEN 2 THEN jsonb_build_object('x-death', verdict.deaths,
               'x-first-death-reason', g.reason, 'x-first-death-queue', g.origin_queue, 'x-first-death-exchange', l.origin_exchange,
               'x-last-death-reason', g.reason, 'x-last-death-queue', g.origin_queue, 'x-last-death-exchange', l.origin_exchange)
           ELSE '{}'
       END AS headers,
       p.body,
       CASE WHEN p.body_is_text THEN convert_from(p.body, 'UTF8') END AS body_text,
       CASE WHEN p.body_is_text THEN coroner.try_jsonb(convert_from(p.body, 'UTF8')) END AS body_json,
       l.body_size, p.properties::jsonb AS properties, p.header_frame, p.dlq_exchange, p.dlq_routing_key
FROM coroner.letter l
LEFT JOIN coroner.dlq q ON q.id = l.dlq_id
LEFT JOIN coroner.letter_group g ON g.id = l.group_id
LEFT JOIN coroner.payload p ON p.letter_id = l.id
CROSS JOIN LATERAL (
    SELECT jsonb_build_array(jsonb_build_object(
        'count', l.death_count, 'exchange', l.origin_exchange, 'queue', g.origin_queue, 'reason', g.reason,
        'routing-keys', ARRAY[l.routing_key], 'time', to_char(l.died_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')))
) AS verdict (deaths);

COMMENT ON VIEW coroner.dead_letters IS 'One row per stored dead letter. In text and JSON columns, NUL and invalid UTF-8 appear as U+FFFD; bytea columns are exact.';
COMMENT ON COLUMN coroner.dead_letters.id IS 'Identifies the letter. Ids have gaps and are not in commit order.';
COMMENT ON COLUMN coroner.dead_letters.received_at IS 'When Coroner stored it, by the database clock.';
COMMENT ON COLUMN coroner.dead_letters.source IS 'The name of the broker and vhost it was drained from.';
COMMENT ON COLUMN coroner.dead_letters.vhost IS 'The vhost of the DLQ.';
COMMENT ON COLUMN coroner.dead_letters.dlq IS 'The queue it was drained from.';
COMMENT ON COLUMN coroner.dead_letters.reason IS 'Why it died: expired, maxlen, rejected, delivery_limit or unknown.';
COMMENT ON COLUMN coroner.dead_letters.origin_queue IS 'The queue where it failed; NULL if unknown.';
COMMENT ON COLUMN coroner.dead_letters.origin_exchange IS 'The exchange it was published to; empty for the default exchange, NULL if unknown.';
COMMENT ON COLUMN coroner.dead_letters.routing_key IS 'The original routing key; without a death record, the key it reached the DLQ with.';
COMMENT ON COLUMN coroner.dead_letters.died_at IS 'When it first died for this reason in this queue, by the broker clock; NULL if not recorded.';
COMMENT ON COLUMN coroner.dead_letters.death_count IS 'The sum of the counts in deaths.';
COMMENT ON COLUMN coroner.dead_letters.looping IS 'Its history holds the DLQ itself, or an entry with a count of ten or more.';
COMMENT ON COLUMN coroner.dead_letters.first_reason IS 'x-first-death-reason, or else that of the oldest entry of deaths.';
COMMENT ON COLUMN coroner.dead_letters.first_queue IS 'x-first-death-queue, or else that of the oldest entry of deaths.';
COMMENT ON COLUMN coroner.dead_letters.last_reason IS 'The reason in the latest entry of deaths, or else x-last-death-reason.';
COMMENT ON COLUMN coroner.dead_letters.last_queue IS 'The queue in the latest entry of deaths, or else x-last-death-queue.';
COMMENT ON COLUMN coroner.dead_letters.deaths IS 'The entries of x-death, latest first. Always an array of objects.';
COMMENT ON COLUMN coroner.dead_letters.message_id IS 'The message_id property.';
COMMENT ON COLUMN coroner.dead_letters.correlation_id IS 'The correlation_id property.';
COMMENT ON COLUMN coroner.dead_letters.message_type IS 'The message type that its framework recorded, or else the type property.';
COMMENT ON COLUMN coroner.dead_letters.content_type IS 'The content_type property.';
COMMENT ON COLUMN coroner.dead_letters.framework IS 'The framework that it came from; NULL if none was recognised.';
COMMENT ON COLUMN coroner.dead_letters.error_type IS 'The type of exception that the framework recorded.';
COMMENT ON COLUMN coroner.dead_letters.error_message IS 'The exception message that the framework recorded.';
COMMENT ON COLUMN coroner.dead_letters.group_id IS 'Its row in coroner.groups.';
COMMENT ON COLUMN coroner.dead_letters.owner IS 'The team that its group belongs to; NULL if none.';
COMMENT ON COLUMN coroner.dead_letters.route IS 'The route that took it; NULL if none.';
COMMENT ON COLUMN coroner.dead_letters.state IS 'open (needs a person), scheduled, republished or archived.';
COMMENT ON COLUMN coroner.dead_letters.attempt IS 'How often Coroner had re-published the message before this death.';
COMMENT ON COLUMN coroner.dead_letters.parent_id IS 'The letter whose re-published copy this is.';
COMMENT ON COLUMN coroner.dead_letters.duplicate_of IS 'An identical earlier letter. This one was redelivered without a message_id, so it is either that message again or its twin.';
COMMENT ON COLUMN coroner.dead_letters.last_error IS 'What Coroner could not do with it, or why its route left it open.';
COMMENT ON COLUMN coroner.dead_letters.caveat IS 'Why its framework may not give it a fresh start if it is sent back.';
COMMENT ON COLUMN coroner.dead_letters.erased_at IS 'When retention or `coroner erase` removed its payload; NULL if it is whole.';
COMMENT ON COLUMN coroner.dead_letters.headers IS 'All headers, as a JSON object.';
COMMENT ON COLUMN coroner.dead_letters.body IS 'The body, byte for byte.';
COMMENT ON COLUMN coroner.dead_letters.body_text IS 'The body as text; NULL unless it is UTF-8 without NUL.';
COMMENT ON COLUMN coroner.dead_letters.body_json IS 'The body as JSON; NULL unless jsonb can hold it. Parsed on each read.';
COMMENT ON COLUMN coroner.dead_letters.body_size IS 'The length of the body in bytes.';
COMMENT ON COLUMN coroner.dead_letters.properties IS 'Those set of app_id, content_encoding, delivery_mode, expiration, priority, reply_to, timestamp and user_id.';
COMMENT ON COLUMN coroner.dead_letters.header_frame IS 'The payload of the AMQP content-header frame: every property and header with its type, byte for byte.';
COMMENT ON COLUMN coroner.dead_letters.dlq_exchange IS 'The exchange that routed it to the DLQ, byte for byte.';
COMMENT ON COLUMN coroner.dead_letters.dlq_routing_key IS 'The routing key it reached the DLQ with, byte for byte.';

CREATE VIEW coroner.groups AS
SELECT g.id, g.source, g.owner, g.origin_queue, g.reason, g.message_type, g.error,
       g.fingerprint = g.family AS overflow, g.note,
       c.letters, c.open, c.scheduled, c.deleted, c.first_seen, c.last_seen
FROM coroner.letter_group g
JOIN (
    SELECT group_id, sum(letters)::bigint AS letters, sum(open)::bigint AS open, sum(scheduled)::bigint AS scheduled,
           sum(deleted)::bigint AS deleted, min(first_seen) AS first_seen, max(last_seen) AS last_seen
    FROM (
        SELECT group_id, letters, open, scheduled, deleted, first_seen, last_seen FROM coroner.stream_total
        UNION ALL
        SELECT group_id, letters, open, scheduled, deleted, received_at, received_at FROM coroner.count_delta
    ) parts
    GROUP BY group_id
) c ON c.group_id = g.id;

COMMENT ON VIEW coroner.groups IS 'One row per set of letters that failed the same way. Exact, and read without scanning letters.';
COMMENT ON COLUMN coroner.groups.id IS 'Identifies the group; group_id in the other views.';
COMMENT ON COLUMN coroner.groups.source IS 'The name of the broker and vhost.';
COMMENT ON COLUMN coroner.groups.owner IS 'The team it belongs to; NULL if none.';
COMMENT ON COLUMN coroner.groups.origin_queue IS 'The queue where its letters failed; NULL if unknown.';
COMMENT ON COLUMN coroner.groups.reason IS 'Why its letters died.';
COMMENT ON COLUMN coroner.groups.message_type IS 'The message type of its letters.';
COMMENT ON COLUMN coroner.groups.error IS 'The masked error that its letters share; NULL if they carry none.';
COMMENT ON COLUMN coroner.groups.overflow IS 'It collects all further kinds of letter from an owner, origin and reason that has 1,000 groups.';
COMMENT ON COLUMN coroner.groups.note IS 'What an operator wrote with `coroner groups note`.';
COMMENT ON COLUMN coroner.groups.letters IS 'How many letters it has received.';
COMMENT ON COLUMN coroner.groups.open IS 'How many of them are open.';
COMMENT ON COLUMN coroner.groups.scheduled IS 'How many of them wait to be re-published.';
COMMENT ON COLUMN coroner.groups.deleted IS 'How many of them retention or `coroner purge` has deleted.';
COMMENT ON COLUMN coroner.groups.first_seen IS 'received_at of its first letter.';
COMMENT ON COLUMN coroner.groups.last_seen IS 'received_at of its latest letter.';

CREATE VIEW coroner.deaths_per_minute AS
SELECT c.minute, c.group_id, g.source, g.owner, g.origin_queue, g.reason, c.letters
FROM (
    SELECT minute, group_id, sum(letters)::bigint AS letters
    FROM (
        SELECT minute, group_id, letters FROM coroner.minute_total
        UNION ALL
        SELECT minute, group_id, letters FROM coroner.count_delta WHERE minute IS NOT NULL
    ) parts
    GROUP BY minute, group_id
) c
LEFT JOIN coroner.letter_group g ON g.id = c.group_id;

COMMENT ON VIEW coroner.deaths_per_minute IS 'One row per group and minute in which letters died. Exact, and read without scanning letters.';
COMMENT ON COLUMN coroner.deaths_per_minute.minute IS 'The minute of died_at; of received_at where died_at is missing, implausible or that of an earlier, repeated death.';
COMMENT ON COLUMN coroner.deaths_per_minute.group_id IS 'Its row in coroner.groups.';
COMMENT ON COLUMN coroner.deaths_per_minute.source IS 'The name of the broker and vhost.';
COMMENT ON COLUMN coroner.deaths_per_minute.owner IS 'The team that the group belongs to; NULL if none.';
COMMENT ON COLUMN coroner.deaths_per_minute.origin_queue IS 'The queue where the letters failed; NULL if unknown.';
COMMENT ON COLUMN coroner.deaths_per_minute.reason IS 'Why the letters died.';
COMMENT ON COLUMN coroner.deaths_per_minute.letters IS 'How many died in that minute.';

CREATE VIEW coroner.dlqs AS
SELECT q.source, q.vhost, q.queue AS dlq,
       CASE WHEN q.held IS NOT NULL THEN 'held'
            WHEN r.token IS NOT NULL THEN 'draining'
            WHEN q.paused THEN 'paused'
            WHEN q.problem IS NOT NULL AND q.problem_at > now() - interval '1 minute' THEN 'failing'
            ELSE 'unattended'
       END AS status,
       r.name AS replica,
       coalesce(q.held, q.problem) AS problem
FROM coroner.dlq q
LEFT JOIN coroner.replica r ON r.token = q.holder AND r.expires_at > now()
WHERE NOT q.imported OR q.epoch > 0 OR q.paused OR q.problem IS NOT NULL;

COMMENT ON VIEW coroner.dlqs IS 'One row per DLQ that Coroner has been told to drain.';
COMMENT ON COLUMN coroner.dlqs.source IS 'The name of the broker and vhost.';
COMMENT ON COLUMN coroner.dlqs.vhost IS 'The vhost of the DLQ.';
COMMENT ON COLUMN coroner.dlqs.dlq IS 'The name of the queue.';
COMMENT ON COLUMN coroner.dlqs.status IS 'draining, paused (by an operator), held (by Coroner, until resumed), failing (being retried) or unattended (no replica has it).';
COMMENT ON COLUMN coroner.dlqs.replica IS 'The host and HTTP address of the replica that drains it.';
COMMENT ON COLUMN coroner.dlqs.problem IS 'Why it is held, or why the last attempt to drain it failed.';

CREATE VIEW coroner.republishes AS
SELECT s.letter_id, f.route, f.replay_id, n.source, n.vhost, n.name AS target, s.due_at, s.finished_at,
       coalesce(s.outcome, 'pending') AS outcome,
       CASE WHEN s.finished_at IS NULL AND s.due_at <= now() THEN coalesce(n.problem, f.problem, s.error) ELSE s.error END AS problem,
       s.letter_id || '-' || to_hex(s.nonce) AS token
FROM coroner.send s
LEFT JOIN coroner.flow f ON f.id = s.flow_id
LEFT JOIN coroner.lane n ON n.id = f.lane_id;

COMMENT ON VIEW coroner.republishes IS 'One row per re-publish of a letter, from when it is scheduled.';
COMMENT ON COLUMN coroner.republishes.letter_id IS 'Its row in coroner.dead_letters.';
COMMENT ON COLUMN coroner.republishes.route IS 'The route that scheduled it, unless a replay did.';
COMMENT ON COLUMN coroner.republishes.replay_id IS 'Its row in coroner.replays, unless a route scheduled it.';
COMMENT ON COLUMN coroner.republishes.source IS 'The name of the broker and vhost.';
COMMENT ON COLUMN coroner.republishes.vhost IS 'The vhost of the target.';
COMMENT ON COLUMN coroner.republishes.target IS 'The queue it goes to.';
COMMENT ON COLUMN coroner.republishes.due_at IS 'The earliest that it may be sent.';
COMMENT ON COLUMN coroner.republishes.finished_at IS 'When its outcome was recorded; NULL while it is pending.';
COMMENT ON COLUMN coroner.republishes.outcome IS 'pending, confirmed (by the broker), died_again (with no confirm on record), failed (the broker cannot or will not take it) or skipped (it was no longer to be sent).';
COMMENT ON COLUMN coroner.republishes.problem IS 'Why it failed or was skipped, or what it is waiting for.';
COMMENT ON COLUMN coroner.republishes.token IS 'The value of the header x-coroner-send on the message.';

CREATE VIEW coroner.webhooks AS
SELECT n.name, w.format, w.each_letter,
       CASE WHEN NOT EXISTS (SELECT FROM coroner.replica WHERE expires_at > now() AND w.lane_id = ANY (webhooks)) THEN 'unattended'
            WHEN w.refused_at > coalesce(w.delivered_at, '-infinity') THEN 'refused'
            WHEN n.problem IS NOT NULL THEN 'failing'
            ELSE 'ok'
       END AS status,
       w.pending + (SELECT count(*) FROM coroner.delivery d WHERE d.lane_id = w.lane_id AND d.due_at IS NOT NULL) AS pending,
       (SELECT count(*) FROM coroner.delivery d WHERE d.lane_id = w.lane_id AND d.due_at IS NULL) AS set_aside,
       w.delivered, w.delivered_at, w.refused, w.refused_at, w.refusal, n.problem
FROM coroner.webhook w
JOIN coroner.lane n ON n.id = w.lane_id;

COMMENT ON VIEW coroner.webhooks IS 'One row per webhook that a replica has had in its settings.';
COMMENT ON COLUMN coroner.webhooks.name IS 'Its name in the config file; default for CORONER_WEBHOOK_URL.';
COMMENT ON COLUMN coroner.webhooks.format IS 'The kind of receiver.';
COMMENT ON COLUMN coroner.webhooks.each_letter IS 'It gets each letter, not alerts about groups.';
COMMENT ON COLUMN coroner.webhooks.status IS 'ok, failing (being retried), refused (nothing has arrived since a refusal) or unattended (no running replica has it).';
COMMENT ON COLUMN coroner.webhooks.pending IS 'How many groups it has yet to hear news of, or letters it has yet to get.';
COMMENT ON COLUMN coroner.webhooks.set_aside IS 'How many letters it has refused, which wait for `coroner webhooks retry`.';
COMMENT ON COLUMN coroner.webhooks.delivered IS 'How many posts it has accepted.';
COMMENT ON COLUMN coroner.webhooks.delivered_at IS 'When it last accepted one.';
COMMENT ON COLUMN coroner.webhooks.refused IS 'How many posts it has refused for good.';
COMMENT ON COLUMN coroner.webhooks.refused_at IS 'When it last refused one.';
COMMENT ON COLUMN coroner.webhooks.refusal IS 'Its answer then.';
COMMENT ON COLUMN coroner.webhooks.problem IS 'Why the last post failed, if it did.';

CREATE VIEW coroner.replays AS
SELECT r.id, r.state, r.created_at, r.created_by, r.finished_at, r.selector, r.note, f.targets, r.rate, r.settle, r.letters,
       f.sent, f.died_again, f.failed,
       CASE WHEN r.state = 'cancelled' THEN 0 ELSE f.pending END AS pending,
       r.letters - f.sent - f.failed - CASE WHEN r.state = 'cancelled' THEN 0 ELSE f.pending END AS skipped,
       CASE WHEN r.state = 'running' THEN f.waiting_for ELSE r.alarm END AS problem
FROM coroner.replay r,
LATERAL (
    SELECT coalesce(array_agg(n.name ORDER BY n.name), '{}') AS targets, coalesce(sum(confirmed), 0)::bigint AS sent,
           coalesce(sum((SELECT count(*) FROM coroner.replay_death WHERE flow_id = f.id)), 0)::bigint AS died_again,
           coalesce(sum(failed), 0)::bigint AS failed, coalesce(sum(pending), 0)::bigint AS pending,
           min(n.name || ': ' || coalesce(n.problem, f.problem, CASE
               WHEN greatest(r.created_at, n.taken_at, n.rest_until) < now() - interval '5 seconds'
                    AND NOT EXISTS (SELECT FROM coroner.replica WHERE token = n.holder AND expires_at > now())
               THEN format('no running replica has taken it up; check that one has the source %s with the vhost %s', n.source, n.vhost)
           END)) FILTER (WHERE NOT done) AS waiting_for
    FROM coroner.flow f JOIN coroner.lane n ON n.id = f.lane_id
    WHERE f.replay_id = r.id
) f;

COMMENT ON VIEW coroner.replays IS 'One row per set of letters that an operator sent back.';
COMMENT ON COLUMN coroner.replays.id IS 'Identifies the replay; replay_id in coroner.republishes.';
COMMENT ON COLUMN coroner.replays.state IS 'running, paused, finished or cancelled.';
COMMENT ON COLUMN coroner.replays.created_at IS 'When it was started.';
COMMENT ON COLUMN coroner.replays.created_by IS 'Who started it.';
COMMENT ON COLUMN coroner.replays.finished_at IS 'When it finished or was cancelled.';
COMMENT ON COLUMN coroner.replays.selector IS 'The selector that its letters were chosen with.';
COMMENT ON COLUMN coroner.replays.note IS 'The operator''s note.';
COMMENT ON COLUMN coroner.replays.targets IS 'The queues it sends to.';
COMMENT ON COLUMN coroner.replays.rate IS 'Letters a second, over all its targets; 0 is unlimited.';
COMMENT ON COLUMN coroner.replays.settle IS 'How long each step of its canary waits for deaths; NULL if it has none.';
COMMENT ON COLUMN coroner.replays.letters IS 'How many were planned: the sum of sent, failed, pending and skipped.';
COMMENT ON COLUMN coroner.replays.sent IS 'How many the broker has taken.';
COMMENT ON COLUMN coroner.replays.died_again IS 'How many of those have come back as letters. It can grow after the replay has finished.';
COMMENT ON COLUMN coroner.replays.failed IS 'How many the broker could not or would not take. They are open, and last_error says why.';
COMMENT ON COLUMN coroner.replays.pending IS 'How many are yet to be sent.';
COMMENT ON COLUMN coroner.replays.skipped IS 'How many were no longer open when their turn came, were in another replay, or were cancelled.';
COMMENT ON COLUMN coroner.replays.problem IS 'What it is waiting for, or why it paused itself.';

CREATE VIEW coroner.audit_log AS SELECT id, at, who, action, subject, letters, note FROM coroner.audit;

COMMENT ON VIEW coroner.audit_log IS 'One row per action of an operator, committed with it.';
COMMENT ON COLUMN coroner.audit_log.id IS 'Identifies the row.';
COMMENT ON COLUMN coroner.audit_log.at IS 'When it was done.';
COMMENT ON COLUMN coroner.audit_log.who IS 'user@host as the command reported it, the name of a token, or coroner for a replay that paused itself.';
COMMENT ON COLUMN coroner.audit_log.action IS 'The command, such as archive or replays cancel.';
COMMENT ON COLUMN coroner.audit_log.subject IS 'What it was done to: a selector, a name or an id.';
COMMENT ON COLUMN coroner.audit_log.letters IS 'How many letters it changed or planned to send; NULL if it is not about letters.';
COMMENT ON COLUMN coroner.audit_log.note IS 'The operator''s note.';
