// Package consumer drains DLQs into a store.
//
// A message is acknowledged only after it is committed. That alone is not
// enough to lose nothing: a quorum DLQ deletes a message that has been returned
// to it too often, 21 times by default on RabbitMQ 4, and a lost connection
// returns everything unacknowledged. So the consumer keeps returns rare and
// counts the ones that it cannot prevent:
//
//   - It never rejects a message. Through a database outage it keeps its
//     connection and retries the commit.
//   - It subscribes only after the store has shown that it can write a letter.
//   - Each subscription starts with a window of one message. After a crash it at
//     most doubles it with each commit, so a crash loop puts little at risk.
//   - Each subscription is recorded as unclean before it starts. When enough
//     have ended that way to threaten the messages at the head of the DLQ, the
//     DLQ is held until an operator resumes it.
//
// A DLQ has one drainer, which runs one subscription at a time. The connection's
// reader fills the subscription's inbox while the batch before is committed, and
// the committer joins batches from all DLQs into shared transactions.
package consumer
