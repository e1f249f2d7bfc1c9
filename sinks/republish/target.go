package republish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"coroner/internal/broker"
	"coroner/internal/work"
	"coroner/triage"
)

// target is the connection to one queue, and what has been learned through it.
type target struct {
	turn      *work.Turn
	endpoint  broker.Endpoint
	queue     string
	exchange  string
	publisher *broker.Publisher // nil until it is connected

	doubt   *broker.TargetError // what a return would mean; nil until the exchange is bound
	room    triage.Room
	largest int  // the largest body that the broker has accepted
	nacked  bool // in the last window
}

func newTarget(turn *work.Turn, endpoint broker.Endpoint) *target {
	return &target{turn: turn, endpoint: endpoint, queue: turn.Name, exchange: triage.ReplayExchange(turn.Name), largest: -1}
}

func (t *target) connect(replica triage.Replica) (err error) {
	if t.publisher != nil {
		if t.publisher.Err() != nil {
			return errReconnect
		}
		return nil
	}
	name := fmt.Sprintf("coroner %s: re-publishing to %s", replica.Name, t.queue)
	if t.publisher, err = broker.DialPublisher(t.turn.Context(), t.endpoint, name); err == nil {
		context.AfterFunc(t.turn.Calls(), t.close)
	}
	return err
}

func (t *target) close() {
	if t.publisher != nil {
		t.publisher.Close()
	}
}

// start makes a call to the broker in the background. Only close may be called until it is done.
func (t *target) start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

// prepare returns the sends of a window that can be published, with their messages, and the results of the others.
func (t *target) prepare(w *window, own *triage.OwnHeaders) (sends []triage.Send, messages []triage.Outgoing, unfit []triage.Result) {
	sends, messages = make([]triage.Send, 0, len(w.sends)), make([]triage.Outgoing, 0, len(w.sends))
	for _, send := range w.sends {
		stored, found := w.messages[send.LetterID]
		message, err := triage.Resend(stored.DLQ, stored.Message, send.SendID, t.publisher.User(), own)
		if !found {
			err = errors.New("its payload is no longer stored")
		} else if err == nil {
			err = t.publisher.Fits(message)
		}
		if err != nil {
			unfit = append(unfit, failed(send, err))
		} else {
			sends, messages = append(sends, send), append(messages, message)
		}
	}
	return sends, messages, unfit
}

const nackedProblem = "the queue nacked a message, as it does when it is full"

// publish returns a result for each send of which something is known. The others stay due.
func (t *target) publish(sends []triage.Send, messages []triage.Outgoing) (results []triage.Result, err error) {
	justBound := t.doubt == nil
	if justBound {
		if t.doubt, err = t.publisher.Bind(t.exchange, t.queue); err != nil {
			return nil, err
		}
	}
	doubt := t.doubt
	t.room.Used(len(messages))
	fates, err := t.publisher.Publish(t.exchange, messages)
	badMessage := errors.Is(err, broker.ErrBadMessage)
	t.nacked, results = false, make([]triage.Result, 0, len(sends))
	for i, send := range sends {
		switch fate := fates[i]; {
		case fate == broker.Accepted:
			t.largest = max(t.largest, send.BodySize)
			results = append(results, triage.Result{SendID: send.SendID, Outcome: triage.Confirmed})
		case fate == broker.Nacked:
			// With reject-publish-dlx the message is also dead-lettered. The wait lets it arrive, and then it is not sent again.
			t.nacked = true
			results = append(results, triage.Result{SendID: send.SendID, Error: nackedProblem, Retry: 2 * time.Second << min(send.Tries, 4)})
		case fate == broker.Returned && justBound:
			err = doubt
		case fate == broker.Returned:
			t.doubt = nil
		case badMessage && len(sends) == 1:
			results = append(results, failed(send, err))
		case badMessage:
			results = append(results, triage.Result{SendID: send.SendID, Error: "the broker refused a message that was sent with it"})
		}
	}
	if badMessage || errors.Is(err, broker.ErrNoExchange) && !justBound {
		err = errReconnect
	}
	return results, err
}
