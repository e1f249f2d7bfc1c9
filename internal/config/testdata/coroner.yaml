sources:
  - name: eu
    url: ${EU_AMQP_URL}
    queues: [orders.dlq, billing.dlq]
    max_rate: 5000
owners:
  - name: facturación
    match: {origin: "billing.*"}
routes:
  - name: stale-quotes
    match: {reason: expired, origin: "quotes.*"}
    archive: {}
  - name: overflow
    match: {reason: maxlen, header: {tenant: "eu-*"}}
    republish: {delay: 30s, backoff: 2, max_attempts: 3, rate: 100, max_age: 1d}
  - name: large-orders
    match: {reason: [rejected, delivery_limit], origin: orders}
    when: body.amount > 1000
