sources:
  - name: default
    url: ${AMQP_URL}
    queues: [orders.dlq]
routes: []
