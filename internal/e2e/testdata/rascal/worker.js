// Fails each order with the strategy in RECOVERY until the file "fixed" exists,
// and then writes what it was given to the file "handled".
const fs = require('fs');
const { BrokerAsPromised, withDefaultConfig } = require('rascal');

const recoveries = {
  forward: [{ strategy: 'republish', attempts: 2 }, { strategy: 'forward', publication: 'failed' }],
  immediateNack: [{ strategy: 'republish', immediateNack: true }],
};

async function main() {
  const existing = { assert: false, check: true };
  const broker = await BrokerAsPromised.create(withDefaultConfig({
    vhosts: {
      main: {
        connection: { url: process.env.AMQP_URL },
        exchanges: { shop: existing },
        queues: { orders: existing, 'orders.dlq': existing },
        publications: { placed: { exchange: 'shop', routingKey: 'order.placed' }, failed: { queue: 'orders.dlq' } },
        subscriptions: { orders: { queue: 'orders' } },
      },
    },
  }));
  const subscription = await broker.subscribe('orders');
  subscription.on('message', (message, order, ackOrNack) => {
    if (!fs.existsSync('fixed')) {
      const error = Object.assign(new Error(`no stock for order ${order.id}`), { code: 'ENOSTOCK' });
      return ackOrNack(error, recoveries[process.env.RECOVERY]);
    }
    const { recovery, error } = message.properties.headers.rascal;
    fs.appendFileSync('handled', `order ${order.id} by ${message.fields.routingKey}, marked: ${Boolean(recovery || error)}\n`);
    return ackOrNack();
  });
  await broker.publish('placed', { id: 7 });
}

main();
