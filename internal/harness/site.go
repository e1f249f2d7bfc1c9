package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/rig"
)

// Site is one installation: a vhost and a database of its own, with a client for each.
type Site struct {
	Settings Settings
	Vhost    *rig.Vhost
	Client   *Client
	SQL      *pgxpool.Pool

	coroner   Binary
	database  *rig.Database
	addresses []*rig.Address
	processes []*Process
	apps      []*App
	dir       string // for the config file
}

// NewSite makes an empty site.
func (s Servers) NewSite(ctx context.Context) (_ *Site, err error) {
	site := &Site{coroner: s.Coroner}
	defer func() {
		if err != nil {
			err = errors.Join(err, site.Close())
		}
	}()
	if site.Vhost, err = s.Broker.NewVhost(ctx); err != nil {
		return nil, err
	}
	if site.database, err = s.Postgres.NewDatabase(ctx); err != nil {
		return nil, err
	}
	if site.Client, err = Dial(site.Vhost.URL); err != nil {
		return nil, err
	}
	if site.SQL, err = pgxpool.New(ctx, site.database.URL); err != nil {
		return nil, err
	}
	site.Settings = Settings{AMQPURL: site.Vhost.URL, DatabaseURL: site.database.URL}
	return site, site.NextReplica()
}

// NextReplica changes the HTTP address, so that the next process is a new
// replica and not a restart of the last.
func (s *Site) NextReplica() error {
	address, err := rig.ReserveAddress()
	s.addresses, s.Settings.HTTPAddr = append(s.addresses, address), address.HostPort
	return err
}

// Start runs a subcommand with the site's settings as they are now. Close kills it.
func (s *Site) Start(args ...string) (*Process, error) {
	p, err := s.coroner.Start(s.Settings, args...)
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return p, err
}

// Processes returns every process that was started, in order.
func (s *Site) Processes() []*Process { return s.processes }

// Migrate runs `coroner migrate`.
func (s *Site) Migrate() error {
	p, err := s.Start("migrate")
	if err == nil && p.Wait() != 0 {
		return fmt.Errorf("coroner migrate: %s", p.Output())
	}
	return err
}

// AddDLQ declares a queue and adds it to the settings.
func (s *Site) AddDLQ(name string, kind QueueType) error {
	s.Settings.Queues = append(s.Settings.Queues, name)
	return s.Client.Declare(name, kind, nil)
}

// Configure writes the site's config file. A running process reads it on SIGHUP.
func (s *Site) Configure(yaml string) (err error) {
	if s.dir == "" {
		if s.dir, err = os.MkdirTemp("", "coroner-site-"); err != nil {
			return err
		}
	}
	s.Settings.ConfigFile = filepath.Join(s.dir, "coroner.yaml")
	return os.WriteFile(s.Settings.ConfigFile, []byte(yaml), 0o600)
}

// StartApp is the function of that name, in the site's vhost. Close stops it.
func (s *Site) StartApp(queue string, prefetch int, accepts func(amqp.Delivery) bool) (*App, error) {
	app, err := StartApp(s.Vhost.URL, queue, prefetch, accepts)
	if err == nil {
		s.apps = append(s.apps, app)
	}
	return app, err
}

// Stored returns how many letters the database has, without scanning them.
func (s *Site) Stored(ctx context.Context) (n int, err error) {
	err = s.SQL.QueryRow(ctx, `SELECT coalesce(sum(letters), 0) FROM coroner.groups`).Scan(&n)
	return n, err
}

// Close ends the site's processes and deletes it.
func (s *Site) Close() (err error) {
	for _, p := range s.processes {
		p.Kill()
	}
	for _, app := range s.apps {
		app.Stop()
	}
	if s.dir != "" {
		os.RemoveAll(s.dir)
	}
	for _, address := range s.addresses {
		address.Close()
	}
	if s.SQL != nil {
		s.SQL.Close()
	}
	if s.Client != nil {
		_ = s.Client.Close() // a test may have killed the broker
	}
	if s.database != nil {
		err = s.database.Close()
	}
	if s.Vhost != nil {
		err = errors.Join(err, s.Vhost.Close())
	}
	return err
}
