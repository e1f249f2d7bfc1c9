openapi: 3.0.3
info:
  title: Coroner
  version: "1"
  description: >-
    Read dead letters and act on them. A viewer's token gets no body, header value or raw error text, and
    cannot post. What belongs to an owner that a token is not limited to is answered with 404, or left out.
    Later releases may add fields to an answer.
servers:
  - url: .
security:
  - token: []
paths:
  /openapi.json:
    get:
      operationId: getDocument
      summary: This document
      responses:
        "200": {description: The document, content: {application/json: {schema: {type: object}}}}
        default: &problem {$ref: "#/components/responses/Problem"}
  /token:
    get:
      operationId: getToken
      summary: The name, role and owners of the token that asks
      responses:
        "200": {description: The token, content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
        default: *problem
  /deaths:
    get:
      operationId: countDeaths
      summary: Deaths of the selected letters over time, by reason
      parameters:
        - &selector {$ref: "#/components/parameters/Selector"}
        - {name: range, in: query, schema: {type: string, enum: [1h, 6h, 24h, 7d, 30d], default: 1h}}
      responses:
        "200": {description: The series, content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}}}
        default: *problem
  /groups:
    get:
      operationId: listGroups
      summary: Groups that have selected letters, with the counts of those, by falling id
      parameters:
        - *selector
        - &cursor {$ref: "#/components/parameters/Cursor"}
        - &limit {$ref: "#/components/parameters/Limit"}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Group"}}
                  next_cursor: &next {type: string, description: Absent on the last page.}
        default: *problem
  /groups/{id}:
    get:
      operationId: getGroup
      summary: A group with advice, the facts of its origin and its latest letters
      parameters: &id [{$ref: "#/components/parameters/ID"}]
      responses:
        "200": {description: The group, content: {application/json: {schema: {$ref: "#/components/schemas/GroupDetail"}}}}
        default: *problem
  /groups/{id}/note:
    post:
      operationId: noteGroup
      summary: Set a group's note, or remove it with an empty one
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [note], properties: {note: &note {type: string, maxLength: 2000}}}}}
      responses:
        "204": &done {description: Done}
        default: *problem
  /letters:
    get:
      operationId: listLetters
      summary: Selected letters without their content, newest first
      parameters: [*selector, *cursor, *limit]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: &letters {type: array, items: {$ref: "#/components/schemas/Letter"}}
                  next_cursor: *next
        default: *problem
  /letters/{id}:
    get:
      operationId: getLetter
      summary: A letter with its history, its headers and the start of its body
      parameters: *id
      responses:
        "200": {description: The letter, content: {application/json: {schema: {$ref: "#/components/schemas/LetterDetail"}}}}
        default: *problem
  /letters/{id}/body:
    get:
      operationId: getBody
      summary: The body, byte for byte, as a download. Admin only
      parameters: *id
      responses:
        "200": {description: The body, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: *problem
  /letters/{id}/draft:
    get:
      operationId: getDraft
      summary: An open letter's headers and body as its consumer would get them, to be edited. Admin only
      parameters:
        - {$ref: "#/components/parameters/ID"}
        - {name: to, in: query, description: The target. Needed if the origin is not known., schema: {type: string}}
      responses:
        "200":
          description: The message
          content:
            application/json:
              schema:
                type: object
                required: [headers]
                properties: &message
                  headers: {type: object, description: All of them. One that is unchanged keeps its AMQP type.}
                  body: {type: string, description: "The body, if it is text."}
                  body_base64: {type: string, format: byte, description: In place of body.}
        default: *problem
  /letters/{id}/edit:
    post:
      operationId: editLetter
      summary: Send a changed copy of an open letter, as a replay with no canary
      parameters:
        - {$ref: "#/components/parameters/ID"}
        - &key {$ref: "#/components/parameters/IdempotencyKey"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: What is left out stays as it is. The body may have up to 1 MiB.
              properties:
                <<: *message
                to: &to {type: string, description: "A queue in the same vhost, in place of the origin."}
                dry_run: {type: boolean, description: "Answer with the difference and the plan, and send nothing."}
                note: *note
      responses:
        "200":
          description: A dry run, or the replay that this key started before
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Revision"}, {$ref: "#/components/schemas/ReplayDetail"}]}
        "201": &replay {description: The replay, content: {application/json: {schema: {$ref: "#/components/schemas/ReplayDetail"}}}}
        default: *problem
  /plans:
    post:
      operationId: plan
      summary: Freeze up to 500,000 selected letters for an hour, and say what an action would do. It changes no letter
      parameters: [*selector]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                action: {type: string, enum: [replay, archive, reopen], default: replay}
                selector: &selectorBody {$ref: "#/components/schemas/Selector"}
                all: &all {type: boolean, description: Must be true if there is no selector.}
                <<: &sending
                  rate: {type: number, minimum: 0, description: Letters a second; 0 is unlimited. 200 if left out.}
                  limit: {type: integer, minimum: 1, description: Only the oldest so many. All if left out.}
                  to: *to
                  max_depth: {type: integer, minimum: 1, description: Send only while the queue has fewer ready.}
                  settle: {type: string, description: How long a step of the canary waits for deaths. 30s if left out.}
                  canary: {type: boolean, description: True if left out.}
      responses:
        "200": {description: The plan, content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}}
        default: *problem
  /archive:
    post:
      operationId: archive
      summary: Close open and scheduled letters, and keep them
      parameters: [*selector]
      requestBody: &shift
        content:
          application/json:
            schema:
              type: object
              properties: &confirmation
                plan: {type: string, description: "From /plans, in place of a selector and options."}
                selector: *selectorBody
                all: *all
                note: *note
      responses:
        "200": &counted
          description: How many letters were changed
          content: {application/json: {schema: {type: object, required: [letters], properties: {letters: &count {type: integer, format: int64}}}}}
        default: *problem
  /reopen:
    post:
      operationId: reopen
      summary: Make letters open again
      parameters: [*selector]
      requestBody: *shift
      responses: {"200": *counted, default: *problem}
  /replays:
    get:
      operationId: listReplays
      summary: Replays, latest first
      parameters:
        - {name: unfinished, in: query, description: Only those that are running or paused., schema: {type: boolean}}
        - *cursor
        - *limit
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Replay"}}
                  next_cursor: *next
        default: *problem
    post:
      operationId: startReplay
      summary: Send open letters back to the queues where they failed
      parameters: [*selector, *key]
      requestBody:
        content: {application/json: {schema: {type: object, properties: {<<: [*confirmation, *sending]}}}}
      responses:
        "200": {<<: *replay, description: "The replay that this key, or this plan, started before"}
        "201": *replay
        default: *problem
  /replays/{id}:
    get:
      operationId: getReplay
      summary: A replay with the canary's steps for its first 20 queues
      parameters: *id
      responses: &steered {"200": *replay, default: *problem}
  /replays/{id}/pause:
    post:
      operationId: pauseReplay
      summary: Stop sending until it is resumed
      parameters: *id
      requestBody: &noted {content: {application/json: {schema: {type: object, properties: {note: *note}}}}}
      responses: *steered
  /replays/{id}/resume:
    post:
      operationId: resumeReplay
      summary: Go on sending. The canary starts again from 10
      parameters: *id
      requestBody: *noted
      responses: *steered
  /replays/{id}/cancel:
    post:
      operationId: cancelReplay
      summary: End it, and leave open what was not sent
      parameters: *id
      requestBody: *noted
      responses: *steered
  /silences:
    get:
      operationId: listSilences
      summary: The silences in force
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Silence"}}}}
        default: *problem
    post:
      operationId: addSilence
      summary: Hold back the alerts about some groups
      description: The selector may have source, dlq, origin, reason, type, error, owner, route and group.
      parameters: [*selector]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                selector: *selectorBody
                all: *all
                for: {type: string, description: How long it lasts. 1h if left out.}
                note: *note
      responses:
        "201": {description: The silence, content: {application/json: {schema: {$ref: "#/components/schemas/Silence"}}}}
        default: *problem
  /silences/{id}/lift:
    post:
      operationId: liftSilence
      summary: End a silence now
      parameters: *id
      responses: &nothing {"204": *done, default: *problem}
  /dlqs:
    get:
      operationId: listDLQs
      summary: How each DLQ stands
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/DLQ"}}}}
        default: *problem
  /dlqs/pause:
    post:
      operationId: pauseDLQ
      summary: Stop draining a DLQ. Not for a token that is limited to some owners
      requestBody: &dlq
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [dlq]
              properties:
                dlq: &text {type: string}
                source: {type: string, description: Needed if several sources have that queue.}
                note: *note
      responses: *nothing
  /dlqs/resume:
    post:
      operationId: resumeDLQ
      summary: Lift a pause or a hold. Not for a token that is limited to some owners
      requestBody: *dlq
      responses: *nothing
  /webhooks:
    get:
      operationId: listWebhooks
      summary: How each webhook is doing. Not for a token that is limited to some owners
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Webhook"}}}}
        default: *problem
  /webhooks/{name}/retry:
    post:
      operationId: retryWebhook
      summary: Send now what a webhook has refused or failed to take. Not for a token that is limited to some owners
      parameters: [{name: name, in: path, required: true, schema: *text}]
      responses:
        "200": {<<: *counted, description: How many letters are sent again}
        default: *problem
  /doctor:
    get:
      operationId: listCheckups
      summary: The doctor's latest report on each source with a management URL. Not for a token that is limited to some owners
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Checkup"}}}}
        default: *problem
  /audit:
    get:
      operationId: listActions
      summary: The audit log, latest first
      parameters: [*cursor, *limit]
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Action"}}
                  next_cursor: *next
        default: *problem
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    ID: {name: id, in: path, required: true, schema: *count}
    Cursor: {name: cursor, in: query, description: The next_cursor of the page before., schema: *text}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
    Selector:
      name: selector
      in: query
      description: Each key is a parameter of its own, and may be repeated, as in ?origin=orders&origin=quotes&since=1h.
      style: form
      explode: true
      schema: {type: object, properties: &keys {source: *text, dlq: *text, origin: *text, reason: *text, exchange: *text, routing_key: *text, type: *text,
        error: *text, header: *text, owner: *text, route: *text, group: *text, state: *text, id: *text, since: *text, until: *text, contains: *text}}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A request that is sent again with the same key gets the same replay. Another request with that key gets 422.
      schema: {type: string, maxLength: 255}
  responses:
    Problem:
      description: The request failed
      content:
        application/problem+json:
          schema:
            type: object
            required: [type, title, status, detail]
            properties: {type: *text, title: *text, status: {type: integer}, detail: {type: string, description: The cause and the way out.}}
  schemas:
    Selector:
      type: object
      description: The keys of the query parameter. A letter must satisfy every key, and one of its values.
      additionalProperties:
        oneOf: [*text, *count, {type: array, minItems: 1, items: {oneOf: [*text, *count]}}]
    Token:
      type: object
      required: [name, role]
      properties:
        name: *text
        role: {type: string, enum: [viewer, admin]}
        owners: &texts {type: array, items: *text}
    Series:
      type: object
      required: [range, from, step_seconds, total, by_reason]
      properties:
        range: *text
        from: &time {type: string, format: date-time}
        step_seconds: *count
        total: *count
        by_reason: {type: object, description: "A count for each step, oldest first.", additionalProperties: &counts {type: array, items: *count}}
    Group:
      type: object
      description: The fields are those of the view coroner.groups. What is NULL there is left out.
      required: [id, source, reason, letters, open, scheduled, first_seen, last_seen, live, per_minute, last_hour]
      properties: &group
        id: *count
        source: *text
        owner: *text
        origin_queue: *text
        reason: &reason {type: string, enum: [expired, maxlen, rejected, delivery_limit, unknown]}
        message_type: *text
        error: &masked {type: string, description: The masked error.}
        overflow: &flag {type: boolean}
        note: *text
        letters: *count
        open: *count
        scheduled: *count
        first_seen: *time
        last_seen: *time
        last_died: *time
        live: {type: boolean, description: Letters have died in the last five minutes.}
        per_minute: &number {type: number}
        last_hour: {<<: *counts, description: "Deaths by five minutes, oldest first."}
    GroupDetail:
      type: object
      required: [id, advice, samples]
      properties:
        <<: *group
        advice: *text
        origin_facts: {$ref: "#/components/schemas/QueueFacts"}
        silenced_until: *time
        samples: *letters
    QueueFacts:
      type: object
      description: What the management API last said of a queue.
      properties: {queue: *text, type: *text, ttl_ms: *count, max_length: *count, max_length_bytes: *count, delivery_limit: *count,
        ready: *count, unacked: *count, consumers: *count, redelivers_per_second: *number, acks_per_second: *number, seen_at: *time}
    Letter:
      type: object
      description: The fields are those of the view coroner.dead_letters. What is NULL there is left out.
      required: [id, received_at, source, vhost, dlq, reason, routing_key, death_count, looping, group_id, state, attempt, body_size]
      properties: &letter
        id: *count
        received_at: *time
        source: *text
        vhost: *text
        dlq: *text
        reason: *reason
        origin_queue: *text
        origin_exchange: *text
        routing_key: *text
        died_at: *time
        death_count: *count
        looping: *flag
        message_id: *text
        correlation_id: *text
        message_type: *text
        group_id: *count
        error: *masked
        owner: *text
        route: *text
        state: {type: string, enum: [open, scheduled, republished, archived]}
        attempt: *count
        parent_id: *count
        duplicate_of: *count
        last_error: &raw {type: string, description: For a viewer it is "(hidden)".}
        caveat: *text
        body_size: *count
        erased_at: *time
    LetterDetail:
      type: object
      required: [id, advice, deaths, attempts, republishes, typed_headers, redacted]
      properties:
        <<: *letter
        content_type: *text
        framework: *text
        advice: *text
        group_note: *text
        origin_facts: {$ref: "#/components/schemas/QueueFacts"}
        deaths:
          type: array
          description: Oldest first.
          items: {type: object, properties: {reason: *text, queue: *text, count: *count, time: *time, exchange: *text, routing_key: *text}}
        attempts: *letters
        republishes:
          type: array
          items:
            type: object
            properties: {letter_id: *count, route: *text, replay_id: *count, target: *text, due_at: *time, finished_at: *time, outcome: *text, problem: *raw}
        typed_headers:
          type: array
          items: {type: object, required: [name, type], properties: {name: *text, type: *text, value: {nullable: true, description: Absent for a viewer.}}}
        redacted: {type: boolean, description: "The token is a viewer's, so error_type, error_message, properties, headers and body_preview are absent."}
        error_type: *text
        error_message: *text
        properties: {type: object}
        headers: {type: object}
        body_preview:
          type: object
          description: Up to 64 KiB, made readable.
          properties: {text: *text, form: {type: string, enum: [JSON, text, binary]}, unzipped: *flag, cut: *flag}
    Plan:
      type: object
      required: [action, selector, letters]
      properties:
        plan: {type: string, description: "Give it to /replays, /archive or /reopen. Absent if there are no letters."}
        since: {type: string, format: date-time, description: "What the selector's since came to."}
        until: {type: string, format: date-time, description: "What its until came to."}
        expires_at: *time
        action: *text
        selector: *text
        letters: *count
        replay: {$ref: "#/components/schemas/ReplayPlan"}
    ReplayPlan:
      type: object
      required: [letters, targets, skipped, caveats, serving, unwatched_dlqs]
      properties:
        letters: *count
        targets:
          type: array
          items: {type: object, properties: {source: *text, queue: *text, letters: *count, consumers: *count, ready: *count, problem: *text}}
        skipped: {type: object, description: "Selected letters that will not be sent, by cause.", additionalProperties: *count}
        caveats: {type: object, description: "Letters whose framework may not give them a fresh start, by cause.", additionalProperties: *count}
        serving: *flag
        unwatched_dlqs: *texts
    Revision:
      type: object
      required: [difference, replay]
      properties:
        difference: {type: string, description: A unified diff.}
        replay: {$ref: "#/components/schemas/ReplayPlan"}
    Replay:
      type: object
      description: The fields are those of the view coroner.replays.
      required: [id, state, created_at, created_by, selector, targets, letters, sent, died_again, failed, skipped, pending]
      properties: &replayFields
        id: *count
        state: {type: string, enum: [running, paused, finished, cancelled]}
        created_at: *time
        created_by: *text
        finished_at: *time
        selector: *text
        note: *text
        targets: *texts
        letters: *count
        sent: *count
        died_again: *count
        failed: *count
        skipped: *count
        pending: *count
        problem: *text
    ReplayDetail:
      type: object
      required: [id, state, progress]
      properties:
        <<: *replayFields
        progress:
          type: array
          items:
            type: object
            properties:
              source: *text
              queue: *text
              sent: *count
              died_again: *count
              pending: *count
              problem: *text
              steps:
                type: array
                description: Those since the canary last started.
                items:
                  type: object
                  properties: {letters: *count, sent: *count, state: {type: string, enum: [passed, sending, settling, stopped, waiting]}}
    Silence:
      type: object
      required: [id, selector, created_by, created_at, expires_at]
      properties: {id: *count, selector: *text, note: *text, created_by: *text, created_at: *time, expires_at: *time}
    DLQ:
      type: object
      description: The fields are those of the view coroner.dlqs, with the counts of the letters that the token reaches.
      required: [source, vhost, dlq, status, open, scheduled]
      properties: {source: *text, vhost: *text, dlq: *text, status: *text, replica: *text, problem: *text, open: *count, scheduled: *count, last_seen: *time}
    Webhook:
      type: object
      description: The fields are those of the view coroner.webhooks.
      required: [name, format, each_letter, status]
      properties:
        name: *text
        format: *text
        each_letter: *flag
        status: *text
        pending: *count
        set_aside: *count
        delivered: *count
        delivered_at: {<<: *time, nullable: true}
        refused: *count
        refused_at: {<<: *time, nullable: true}
        refusal: {type: string, nullable: true}
        problem: {type: string, nullable: true}
    Checkup:
      type: object
      required: [source]
      properties:
        source: *text
        at: *time
        problem: {type: string, description: Why the last look at the broker failed.}
        report: {type: object, description: As `coroner doctor --json` prints it.}
    Action:
      type: object
      description: The fields are those of the view coroner.audit_log.
      required: [id, at, who, action, subject]
      properties: {id: *count, at: *time, who: *text, action: *text, subject: *text, letters: *count, note: *text}
