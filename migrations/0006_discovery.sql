-- +goose Up

-- What the management API last showed of the queues that a source names or has discovered,
-- for a replica that starts while that API is down.
CREATE TABLE coroner.choice (
    source         text        NOT NULL,
    vhost          text        NOT NULL,
    queue          text        NOT NULL,
    taken          boolean     NOT NULL,
    why            text        NOT NULL,
    is_delay       boolean     NOT NULL,
    delivery_limit integer,
    seen_at        timestamptz NOT NULL,
    PRIMARY KEY (source, vhost, queue)
);
