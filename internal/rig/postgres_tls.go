package rig

import (
	"context"
	"errors"
	"fmt"
)

// TLSPostgres is a private server at which every role but the superuser needs
// TLS, a client certificate and its password.
type TLSPostgres struct {
	*Postgres
	// These are PEM files. The CA signed the server's certificate and the client's.
	CAFile, ClientCertFile, ClientKeyFile string
}

const tlsAccess = `host all postgres 127.0.0.1/32 scram-sha-256
hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca
`

// StartTLSPostgres starts one, even if a server is named.
func StartTLSPostgres(ctx context.Context) (*TLSPostgres, error) {
	p := &TLSPostgres{Postgres: &Postgres{}}
	if err := p.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start PostgreSQL with TLS: %w", err), p.Close())
	}
	return p, nil
}

func (p *TLSPostgres) start(ctx context.Context) error {
	if err := p.startPrivate(ctx); err != nil {
		return err
	}
	dir := p.life.server.(*cluster).dir
	certs, err := newCertificates(dir)
	if err != nil {
		return err
	}
	p.CAFile, p.ClientCertFile, p.ClientKeyFile = certs.ca.certFile, certs.client.certFile, certs.client.keyFile
	_, ownerErr := giveToNobody(dir, "ca.pem", "server.pem", "server.key")
	settings := fmt.Sprintf("ssl = on\nssl_ca_file = '%s'\nssl_cert_file = '%s'\nssl_key_file = '%s'\n",
		certs.ca.certFile, certs.server.certFile, certs.server.keyFile)
	if err := errors.Join(ownerErr, dir.write("data/postgresql.auto.conf", settings), dir.write("data/pg_hba.conf", tlsAccess)); err != nil {
		return err
	}
	return p.Restart(ctx)
}
