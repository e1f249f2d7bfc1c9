// Coroner drains RabbitMQ's dead-letter queues into PostgreSQL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// failure is an error met after the command line and the settings were accepted.
type failure struct{ error }

// usage is a fault in the command line that shows only once the work has begun.
type usage struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	env, err := config.Read()
	if err == nil {
		err = newRoot(env).ExecuteContext(ctx)
	}
	if err == nil {
		return
	}
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		fmt.Fprintln(os.Stderr, "coroner:", inert(strings.TrimSpace(line)))
	}
	if errors.As(err, new(failure)) {
		os.Exit(exitFailed)
	}
	os.Exit(exitUsage)
}

func newRoot(env config.Env) *cobra.Command {
	root := &cobra.Command{
		Use:           "coroner",
		Short:         "Drain RabbitMQ's dead-letter queues into PostgreSQL",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	path := root.PersistentFlags().StringP("config", "c", "", "the config file, in place of CORONER_CONFIG")
	root.PersistentPreRun = func(*cobra.Command, []string) { env = env.WithFile(*path) }
	root.AddCommand(newServe(&env), newCheck(&env), newDoctor(&env), newInit(&env), newRoutes(&env), newWebhooks(&env), newSilence(env),
		newGroups(env), newList(env), newShow(env), newStatus(env), newArchive(env), newReopen(env),
		newReplay(&env), newReplays(env), newEdit(&env), newRestore(&env),
		newPurge(env), newErase(env), newExport(env), newImport(env),
		newMigrate(env), newPause(env), newResume(env), newVersion())
	return root
}

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

// withSchema is withStore for work that needs a migrated database.
func withSchema(cmd *cobra.Command, env config.Env, work func(context.Context, *archive.Store) error) error {
	return withStore(env, func(store *archive.Store) error {
		if _, err := store.CheckSchema(cmd.Context()); err != nil {
			return err
		}
		return work(cmd.Context(), store)
	})
}

// withStore runs a command's work against the configured database.
func withStore(env config.Env, work func(*archive.Store) error) error {
	database, err := env.Database()
	if err != nil {
		return err
	}
	store, err := archive.Open(database)
	if err != nil {
		return err
	}
	defer store.Close()
	if err = work(store); errors.As(err, new(usage)) {
		return err
	}
	return failed(err)
}
