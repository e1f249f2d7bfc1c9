// Demo runs Coroner against a private broker and database, and gives it dead
// letters of every reason and a console to see them in. It runs until it is interrupted.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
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
	if err := errors.Join(site.AddDLQ("shop.dlq", harness.Classic), site.Client.Declare("orders.dlq", harness.Quorum, amqp.Table{"x-delivery-limit": 1_000_000})); err != nil {
		return err
	}
	site.Settings.Queues = append(site.Settings.Queues, "orders.dlq")
	chat := harness.NewReceiver("slack")
	defer chat.Close()
	token, console := rand.Text(), "http://"+site.Settings.HTTPAddr
	settings := []string{"CORONER_MANAGEMENT_URL=" + servers.Broker.ManagementURL, "CORONER_WEBHOOK_URL=" + chat.URL, "CORONER_WEBHOOK_FORMAT=slack"}
	site.Settings.Extra = append([]string{"CORONER_ADMIN_TOKEN=" + token, "CORONER_PUBLIC_URL=" + console}, settings...)
	if err := errors.Join(site.Configure(configFile), declareShop(site.Client)); err != nil {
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
	command, err := writeCommand(servers.Coroner, site, settings)
	if err != nil {
		return err
	}
	fmt.Printf(invitation, console, token, command)
	failed := make(chan error, 1)
	go func() { failed <- runShop(ctx, site) }()
	select {
	case err := <-failed:
		return errors.Join(err, coroner.Stop())
	case <-coroner.Exited():
		return fmt.Errorf("coroner exited:\n%s", coroner.Output())
	}
}

const invitation = `
The shop now gets an hour of made-up history, and goes on failing. Open the console:

  %s
  token: %s

Replay a group there: orders will pass, and invoices for Atlantis will die again and trip the canary.
Or look from a terminal:

  %[3]s groups
  %[3]s doctor    # finds that the queue carts drops what expires
  %[3]s psql

Press Ctrl-C to stop.
`

// writeCommand returns a script that runs coroner, or psql, with the site's settings.
// Those hold passwords, so it is private, and is removed with the binary.
func writeCommand(binary harness.Binary, site *harness.Site, settings []string) (string, error) {
	s, script := site.Settings, "#!/bin/sh\n"
	for _, setting := range append(settings, "CORONER_AMQP_URL="+s.AMQPURL, "CORONER_DATABASE_URL="+s.DatabaseURL,
		"CORONER_QUEUES="+strings.Join(s.Queues, ","), "CORONER_CONFIG="+s.ConfigFile) {
		script += "export " + triage.ShellWord(setting) + "\n"
	}
	script += `[ "$1" != psql ] || { shift; exec psql "$CORONER_DATABASE_URL" "$@"; }` + "\nexec " + triage.ShellWord(string(binary)) + ` "$@"` + "\n"
	path := filepath.Join(filepath.Dir(string(binary)), "coroner-demo")
	return triage.ShellWord(path), os.WriteFile(path, []byte(script), 0o700)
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
