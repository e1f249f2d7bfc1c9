package harness

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Orders returns a maker of persistent JSON messages of size bytes, with the
// ids prefix-0, prefix-1 and so on. Their padding is random, so that compression
// flatters nothing.
func Orders(prefix string, size int) func(int) amqp.Publishing {
	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, size)
	return func(i int) amqp.Publishing {
		body := fmt.Appendf(make([]byte, 0, 2*size), `{"order":%d,"amount":%d,"note":"`, i, 10+i*37%2000)
		if room := size - len(body) - len(`"}`); room > 0 {
			_, _ = random.Read(noise) // never fails
			body = base64.RawURLEncoding.AppendEncode(body, noise[:room])[:len(body)+room]
		}
		return amqp.Publishing{
			MessageId:    fmt.Sprintf("%s-%d", prefix, i),
			ContentType:  "application/json",
			DeliveryMode: amqp.Persistent,
			Body:         append(body, `"}`...),
		}
	}
}
