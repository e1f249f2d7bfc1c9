package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/daemon"
)

func newServe(env *config.Env) *cobra.Command {
	var dryRun, noMigrate bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Drain the DLQs until stopped",
		Long: `Drain the DLQs until stopped. Each message is acknowledged only after it is committed.
SIGHUP reloads the config file.

Settings:
  CORONER_AMQP_URL        amqp://user:password@host:5672/vhost, or amqps://
  CORONER_DATABASE_URL    postgres://user:password@host:5432/database
  CORONER_QUEUES          the DLQs, separated by commas
  CORONER_MANAGEMENT_URL  http://host:15672, for discovery and for facts about origins; logs in as the AMQP user
  CORONER_DISCOVER        globs of further DLQs to drain as they appear, as *.dlq,*_error
  CORONER_EXCLUDE         globs of those that discovery is to leave
  CORONER_DELIVERY_LIMIT  the lowest delivery limit of those DLQs (default 20)
  CORONER_WEBHOOK_URL     where alerts go
  CORONER_WEBHOOK_FORMAT  slack, discord, teams, mattermost, google_chat, pagerduty, alertmanager or json
  CORONER_WEBHOOK_SECRET  the signing secret for json, or the key for pagerduty
  CORONER_CONFIG          a YAML file with routes, owners, webhooks and further sources
  CORONER_HTTP_ADDR       for /healthz, /readyz, /metrics and the console (default 127.0.0.1:8470)
  CORONER_ADMIN_TOKEN     turns on the console and the API, and may read and act there
  CORONER_VIEWER_TOKEN    the same, but may only read, and not bodies or header values
  CORONER_PUBLIC_URL      the console's address, for links in alerts
  CORONER_LOG_LEVEL       debug, info, warn or error (default info)
  CORONER_LOG_FORMAT      text or json (default text)

NAME_FILE names a file that holds the value of NAME.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dryRun {
				return showDryRun(cmd, *env)
			}
			return serve(cmd.Context(), *env, !noMigrate)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show which queues would be drained and why, and take nothing")
	cmd.Flags().BoolVar(&noMigrate, "no-migrate", false, "refuse a database that needs migrating instead of migrating it")
	return cmd
}

func serve(ctx context.Context, env config.Env, migrate bool) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	load := func() (*config.Config, error) {
		fresh, err := config.Read() // a secret's file may have changed
		if err != nil {
			return nil, err
		}
		return fresh.WithFile(string(env.ConfigFile)).Load(config.Serving)
	}
	settings, settingsErr := env.Load(config.Serving)
	_, databaseErr := env.Database()
	address, addressErr := env.Address()
	log, logErr := env.Logger()
	if err := errors.Join(settingsErr, databaseErr, addressErr, logErr); err != nil {
		return err
	}
	for _, name := range config.UnknownVariables() {
		log.Warn("ignoring an unknown variable; `coroner serve --help` lists the known ones", "name", name)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("CORONER_HTTP_ADDR cannot be used: %w; set it to a free address, one for each replica on this host", err)
	}
	return withStore(env, func(store *archive.Store) error {
		return daemon.Run(ctx, daemon.Options{
			Config: settings, Reload: load, Reloads: reloads,
			Store: store, Listener: listener, Log: log, Migrate: migrate, Version: version,
		})
	})
}
