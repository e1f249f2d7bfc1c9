// Bench measures the real binary against real servers. docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"coroner/internal/harness"
)

// measurement prints one line of results.
type measurement struct {
	name string
	run  func(context.Context, harness.Servers) (string, error)
}

func main() {
	rounds := flag.Int("rounds", 5, "how many times to run each consumer on each backlog")
	only := flag.String("only", "", "run only the measurements whose names match this regular expression")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *rounds, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil || rounds < 1 {
		return fmt.Errorf("-only needs a regular expression and -rounds a positive number, not %q and %d", only, rounds)
	}
	measurements := slices.Concat(rateMeasurements(rounds), routeMeasurements(rounds), republishMeasurements(rounds),
		webhookMeasurements(rounds), footprintMeasurements(), latencyMeasurements(), scenarioMeasurements(), lifecycleMeasurements(),
		storeMeasurements(rounds),
		doctorMeasurements(rounds))
	return harness.WithServers(ctx, func(servers harness.Servers) error {
		fmt.Printf("RabbitMQ %s, %d cores, %s; rates are medians of %d rounds\n\n",
			servers.Broker.Version, runtime.NumCPU(), runtime.Version(), rounds)
		for _, m := range measurements {
			if !wanted.MatchString(m.name) {
				continue
			}
			result, err := m.run(ctx, servers)
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			fmt.Printf("%-36s %s\n", m.name, result)
		}
		return nil
	})
}
