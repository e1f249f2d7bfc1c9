-- +goose Up

-- Writers only append here, so none waits on a busy group's row. One job folds
-- these rows into the tables below. A change of state has no times.
CREATE TABLE coroner.count_delta (
    group_id    bigint  NOT NULL,
    dlq_id      integer NOT NULL,
    route       text    NOT NULL, -- empty for none
    minute      timestamptz,
    received_at timestamptz,
    letters     bigint  NOT NULL DEFAULT 0,
    open        bigint  NOT NULL DEFAULT 0,
    scheduled   bigint  NOT NULL DEFAULT 0,
    opened      bigint  NOT NULL DEFAULT 0, -- this and the next three never fall
    looping     bigint  NOT NULL DEFAULT 0,
    gave_up     bigint  NOT NULL DEFAULT 0,
    imported    bigint  NOT NULL DEFAULT 0, -- of letters; no alert is about these
    deleted     bigint  NOT NULL DEFAULT 0  -- falls when a deleted letter is imported again
);

-- A stream is the letters of a group that came from one DLQ and took one route.
CREATE TABLE coroner.stream_total (
    group_id   bigint  NOT NULL,
    dlq_id     integer NOT NULL,
    route      text    NOT NULL,
    version    bigint  NOT NULL, -- pulse.version when it last changed
    letters    bigint  NOT NULL,
    open       bigint  NOT NULL,
    scheduled  bigint  NOT NULL,
    opened     bigint  NOT NULL,
    looping    bigint  NOT NULL,
    gave_up    bigint  NOT NULL,
    imported   bigint  NOT NULL,
    deleted    bigint  NOT NULL,
    first_seen timestamptz,
    last_seen  timestamptz,
    PRIMARY KEY (group_id, dlq_id, route)
);
CREATE INDEX stream_total_version ON coroner.stream_total (version);

CREATE TABLE coroner.minute_total (
    group_id bigint      NOT NULL,
    minute   timestamptz NOT NULL,
    letters  bigint      NOT NULL,
    PRIMARY KEY (group_id, minute)
);
CREATE INDEX minute_total_minute ON coroner.minute_total (minute);

-- The same by the hour in UTC, for charts of days and months.
CREATE TABLE coroner.hour_total (
    group_id bigint      NOT NULL,
    hour     timestamptz NOT NULL,
    letters  bigint      NOT NULL,
    PRIMARY KEY (group_id, hour)
);

-- The same again without the groups, by the minute and by the hour, for charts of very many groups.
CREATE TABLE coroner.summary_total (
    step    interval    NOT NULL,
    at      timestamptz NOT NULL,
    source  text        NOT NULL,
    owner   text        NOT NULL, -- empty for none
    reason  text        NOT NULL,
    letters bigint      NOT NULL,
    PRIMARY KEY (step, at, source, owner, reason)
);

-- Letters by route and by ten seconds of received_at, for thresholds. A day is kept.
CREATE TABLE coroner.route_tally (
    route   text        NOT NULL,
    at      timestamptz NOT NULL,
    letters bigint      NOT NULL,
    PRIMARY KEY (route, at)
);
CREATE INDEX route_tally_at ON coroner.route_tally (at);

-- The store's size, about once an hour for a week.
CREATE TABLE coroner.size_sample (
    at    timestamptz PRIMARY KEY,
    bytes bigint      NOT NULL
);
