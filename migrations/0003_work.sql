-- +goose Up

-- A destination that one replica at a time works for.
CREATE TABLE coroner.lane (
    id         bigint      PRIMARY KEY, -- a hash of the next four
    kind       text        NOT NULL,
    source     text        NOT NULL,
    vhost      text        NOT NULL,
    name       text        NOT NULL,
    holder     text,                    -- replica.token
    epoch      bigint      NOT NULL DEFAULT 0,
    taken_at   timestamptz,
    rest_until timestamptz,             -- carries a back-off from one holder to the next
    faults     integer     NOT NULL DEFAULT 0,
    problem    text
) WITH (fillfactor = 50);

-- The sends of one route, or one replay, to one queue. A lane's flows take turns, each at its own rate.
CREATE TABLE coroner.flow (
    id        bigint  PRIMARY KEY, -- a hash of the next three
    lane_id   bigint  NOT NULL,
    route     text,
    replay_id bigint,
    sent_at   timestamptz,         -- when its last window went, and how large that was
    sent      integer NOT NULL DEFAULT 0,
    problem   text,
    -- The rest is for replays.
    dlq_ids   integer[],           -- where second deaths are expected
    done      boolean NOT NULL DEFAULT false,
    pending   bigint  NOT NULL DEFAULT 0,
    confirmed bigint  NOT NULL DEFAULT 0,
    failed    bigint  NOT NULL DEFAULT 0,
    step_from bigint  NOT NULL DEFAULT 0, -- this and the next three are a triage.Canary
    step      bigint  NOT NULL DEFAULT 0,
    ignored   bigint  NOT NULL DEFAULT 0,
    run       integer NOT NULL DEFAULT 0,
    asked_at  timestamptz
) WITH (fillfactor = 50);
CREATE INDEX flow_replay ON coroner.flow (replay_id) WHERE replay_id IS NOT NULL;
CREATE INDEX flow_live ON coroner.flow (replay_id) WHERE replay_id IS NOT NULL AND NOT done;

-- One re-publish. The row is committed before the message is published, and the
-- message carries its key.
CREATE TABLE coroner.send (
    letter_id     bigint      NOT NULL,
    nonce         bigint      NOT NULL,
    flow_id       bigint      NOT NULL,
    due_at        timestamptz NOT NULL,
    expires_at    timestamptz,
    first_died_at timestamptz NOT NULL,
    finished_at   timestamptz,
    body_size     integer     NOT NULL,
    header_size   integer     NOT NULL,
    tries         integer     NOT NULL DEFAULT 0,
    position      integer,              -- in its replay's flow, as planned
    ordinal       integer,              -- and among those that were sent
    attempt       integer,              -- its letter's, once that is deleted
    outcome       text,
    error         text,
    PRIMARY KEY (letter_id, nonce) WITH (fillfactor = 45) -- each row is updated once
-- Finished sends stay at the head of send_due until a vacuum, however large the table is.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
CREATE INDEX send_due ON coroner.send (flow_id, due_at, letter_id) WHERE finished_at IS NULL;
CREATE INDEX send_orphan ON coroner.send (finished_at) WHERE attempt IS NOT NULL;

-- What a letter has been scheduled for: a death, which may reach several DLQs, or the
-- return of a send, which may happen twice. Each is handled once, so copies cannot multiply.
CREATE TABLE coroner.cause (
    key    uuid        PRIMARY KEY,
    dlq_id integer     NOT NULL,
    at     timestamptz NOT NULL DEFAULT now()
);

-- One row. Its version rises, in commit order, with anything that an alert depends on.
CREATE TABLE coroner.pulse (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    version     bigint  NOT NULL DEFAULT 0,
    troubles    text,        -- a hash of how the DLQs stand
    budget      bigint,      -- for the store's size
    budget_at   timestamptz, -- when a replica last confirmed that
    over_budget bigint       -- the size, if it is over
) WITH (fillfactor = 10);
INSERT INTO coroner.pulse DEFAULT VALUES;

-- A webhook is known here by its name alone. Its URL and secrets stay in the settings.
CREATE TABLE coroner.webhook (
    lane_id      bigint  PRIMARY KEY,
    format       text    NOT NULL,
    each_letter  boolean NOT NULL,
    seen         bigint  NOT NULL,           -- the pulse.version that its watches are up to
    seen_at      timestamptz NOT NULL DEFAULT now(),
    used_at      timestamptz NOT NULL DEFAULT now(), -- when a replica last had it, to the hour
    due_at       timestamptz,                -- of the first of them
    pending      integer NOT NULL DEFAULT 0, -- how many have news
    delivered    bigint  NOT NULL DEFAULT 0,
    delivered_at timestamptz,
    refused      bigint  NOT NULL DEFAULT 0,
    refused_at   timestamptz,
    refusal      text
) WITH (fillfactor = 20);

-- What a webhook has been told of a group, a DLQ or a replay.
CREATE TABLE coroner.watch (
    lane_id bigint  NOT NULL,
    subject bigint  NOT NULL, -- a group's id; negative for a DLQ or a replay
    active  boolean NOT NULL,
    state   jsonb   NOT NULL,
    PRIMARY KEY (lane_id, subject)
) WITH (fillfactor = 50);

-- A letter that has yet to reach an each_letter webhook.
CREATE TABLE coroner.delivery (
    lane_id   bigint  NOT NULL,
    letter_id bigint  NOT NULL,
    due_at    timestamptz, -- NULL once it is refused
    tries     integer NOT NULL DEFAULT 0,
    error     text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
CREATE INDEX delivery_due ON coroner.delivery (lane_id, due_at, letter_id);
