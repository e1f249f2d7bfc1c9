// Demo runs Coroner against a private broker and database, and gives it dead
// letters of every reason. It runs until it is interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
	"coroner/triage"
)

const triageQuery = `select reason, origin_queue, count(*) from coroner.dead_letters group by 1, 2 order by 3 desc;`

var failures = []struct {
	reason      triage.Reason
	origin, dlq string
	messageType string
	letters     int
	story       string
}{
	{triage.Expired, "quotes", "shop.dlq", "quote.requested", 120, "outlive their TTL"},
	{triage.Maxlen, "emails", "shop.dlq", "email.queued", 75, "find the queue full"},
	{triage.Rejected, "orders", "orders.dlq", "order.placed", 40, "are rejected by their consumer"},
	{triage.DeliveryLimit, "payments", "orders.dlq", "payment.due", 7, "are requeued until the broker gives up"},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	fmt.Println("Starting RabbitMQ and PostgreSQL on loopback. The first run may have to download them.")
	err := harness.WithServers(ctx, func(servers harness.Servers) (err error) {
		site, err := servers.NewSite(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, site.Close()) }()
		return run(ctx, servers, site)
	})
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nStopped.")
}

func run(ctx context.Context, servers harness.Servers, site *harness.Site) error {
	if err := errors.Join(site.AddDLQ("shop.dlq", harness.Classic), site.AddDLQ("orders.dlq", harness.Quorum)); err != nil {
		return err
	}
	coroner, err := site.Start("serve")
	if err != nil {
		return err
	}
	if err := harness.Await(ctx, "Coroner to be ready", func() (bool, error) { return coroner.Readiness().Ready, nil }); err != nil {
		return fmt.Errorf("%w\n%s", err, coroner.Output())
	}
	fmt.Printf("Coroner is draining shop.dlq and orders.dlq on RabbitMQ %s.\n\n", servers.Broker.Version)
	if err := causeFailures(ctx, site); err != nil {
		return err
	}
	if err := printTriage(ctx, site); err != nil {
		return err
	}
	// The URL holds a password, so it goes in a private file that is removed with the binary.
	urlFile := filepath.Join(filepath.Dir(string(servers.Coroner)), "database-url")
	if err := os.WriteFile(urlFile, []byte(site.Settings.DatabaseURL), 0o600); err != nil {
		return err
	}
	fmt.Printf("\nLook for yourself:\n  psql \"$(cat '%s')\"\n  curl http://%s/readyz\n\nPress Ctrl-C to stop.\n", urlFile, site.Settings.HTTPAddr)
	select {
	case <-ctx.Done():
		return coroner.Stop()
	case <-coroner.Exited():
		return fmt.Errorf("coroner exited:\n%s", coroner.Output())
	}
}

func causeFailures(ctx context.Context, site *harness.Site) error {
	total := 0
	for _, f := range failures {
		fmt.Printf("  %3d messages to %-8s %s\n", f.letters, f.origin, f.story)
		orders := harness.Orders(f.origin, 0)
		err := site.Client.Doom(ctx, f.reason, f.origin, f.dlq, f.letters, func(i int) amqp.Publishing {
			message := orders(i)
			message.Type = f.messageType
			return message
		})
		if err != nil {
			return err
		}
		total += f.letters
	}
	return harness.Await(ctx, "the letters to be stored", func() (bool, error) {
		stored, err := site.Stored(ctx)
		return stored == total, err
	})
}

func printTriage(ctx context.Context, site *harness.Site) error {
	fmt.Printf("\n%s\n\n", triageQuery)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  reason\torigin_queue\tcount")
	var reason, origin string
	var count int
	rows, _ := site.SQL.Query(ctx, triageQuery)
	_, err := pgx.ForEachRow(rows, []any{&reason, &origin, &count}, func() error {
		_, err := fmt.Fprintf(table, "  %s\t%s\t%d\n", reason, origin, count)
		return err
	})
	return errors.Join(err, table.Flush())
}
